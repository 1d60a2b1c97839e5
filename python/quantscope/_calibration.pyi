from collections.abc import Iterator
from os import PathLike
from typing import Any

from typing_extensions import TypeAlias

from quantscope._core import Dump

_Path: TypeAlias = str | PathLike[str]

class Subject: ...

class Options:
    def __init__(
        self,
        output_dir: _Path | None,
        net_files: list[_Path],
        method: str | None,
        percentile: float | None,
        bits: int,
        symmetric: bool,
        power_of_two: bool,
        int8: bool,
        min_sqnr: float | None,
        float_layers: list[str],
        ranges: dict[str, tuple[float, float]],
        vnni_only: bool,
        histograms: _Path | None,
        shard: str | None,
    ) -> None: ...

def onnx_subject(model: bytes | _Path, /) -> Subject: ...
def calibrate(
    subject: Subject, batches: Iterator[Any], test_data: Iterator[Any] | None, options: Options, /
) -> tuple[Dump, bytes, dict[str, bytes], dict[str, Any]]: ...
