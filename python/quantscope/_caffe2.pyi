from collections.abc import Iterator
from os import PathLike
from typing import Any, ClassVar

from typing_extensions import TypeAlias

from quantscope._core import Dump, Histogram, QuantParams

_Path: TypeAlias = str | PathLike[str]

class Statistic:
    __members__: ClassVar[dict[str, Statistic]]
    histogram: ClassVar[Statistic]
    min_max: ClassVar[Statistic]
    column_max: ClassVar[Statistic]

class Observation:
    def __init__(
        self,
        path: _Path | None,
        *,
        statistic: Statistic = ...,
        dump_freq: int = ...,
        nbins: int = ...,
        delimiter: str = ...,
        include: list[str] = ...,
        exclude: list[str] = ...,
        inputs: list[str] | None = ...,
        every_nth_run: int = ...,
        channel_axis: int | None = ...,
        op_filter: str = ...,
        mul_nets: bool = ...,
        refresh_seconds: float = ...,
    ) -> None: ...
    def attach(self, net: str, /) -> None: ...
    def check_names(self, net: bytes, /) -> None: ...
    def attach_to_new_nets(self, name: str | None = None) -> None: ...
    def snapshot(self) -> Dump: ...
    def snapshots(self) -> list[Dump]: ...
    def dump(self, path: _Path = ..., /) -> None: ...
    def reset(self) -> None: ...
    def last_error(self) -> str: ...
    def detach(self) -> None: ...

class Int8Options:
    def __init__(
        self,
        method: str | None,
        percentile: float | None,
        vnni_only: bool,
        float_layers: list[str],
        ranges: dict[str, tuple[float, float]],
        /,
    ) -> None: ...

class CalibrationOptions:
    def __init__(
        self,
        output_dir: _Path | None,
        histograms: _Path | None,
        shard: str | None,
        int8: Int8Options | None,
        /,
    ) -> None: ...
    def choose(
        self,
        method: str | None,
        bits: int,
        symmetric: bool,
        *,
        percentile: float | None,
        power_of_two: bool,
    ) -> None: ...

def register_params(net: str, dump: _Path, is_weight: bool, qparams: str, /) -> None: ...
def register_params_on_new_nets(dump: _Path, is_weight: bool, qparams: str, /) -> None: ...
def with_params(net: bytes, dump: _Path, /) -> bytes: ...
def choose_for_weights(weights: Histogram, /) -> QuantParams: ...
def choose_from_bins(
    min: float,
    max: float,
    counts: list[int],
    symmetric: bool,
    bits: int,
    kind: str,
    p99_threshold: float,
    /,
) -> QuantParams: ...
def clear_hooks() -> None: ...
def save_before_immediate_exit() -> None: ...
def warn(message: str, /) -> None: ...
def from_onnx(path: _Path, /) -> tuple[bytes, bytes]: ...
def read_net(path: _Path, /) -> bytes: ...
def calibrate(
    init_net: bytes, predict_net: bytes, batches: Iterator[Any], options: CalibrationOptions, /
) -> tuple[Dump, bytes, dict[str, Any]]: ...
