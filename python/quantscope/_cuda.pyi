from typing import ClassVar

from quantscope._core import Histogram

class ElementType:
    __members__: ClassVar[dict[str, ElementType]]

class DeviceHistogram:
    def add(self, address: int, count: int, type: ElementType, stream: int, /) -> None: ...
    def snapshot(self) -> Histogram: ...
