from typing import ClassVar

from quantscope._core import Histogram

class ElementType:
    __members__: ClassVar[dict[str, ElementType]]

class DeviceHistogram:
    @staticmethod
    def create_if_supported() -> DeviceHistogram | None: ...
    def try_add(self, address: int, count: int, type: ElementType, stream: int, /) -> bool: ...
    def drain(self) -> Histogram: ...
