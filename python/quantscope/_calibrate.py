"""`quantscope.calibrate`"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from quantscope._core import Dump
from quantscope._observe import names


@dataclass(frozen=True)
class Calibration:
    """The results. All but the first two are None where no int8 net was asked for."""

    histograms: Dump = field(repr=False)
    report: bytes = field(repr=False)
    init_net: Any = field(default=None, repr=False)
    predict_net: Any = field(default=None, repr=False)
    sqnr_db: float | None = None
    top1_agreement: float | None = None
    speedup: float | None = None
    summary: str | None = field(default=None, repr=False)


def calibrate(
    init_net: Any,
    predict_net: Any,
    batches: Iterable[Any],
    output_dir: str | PathLike[str] | None = None,
    *,
    method: str | None = None,
    percentile: float | None = None,
    bits: int = 8,
    symmetric: bool = False,
    power_of_two: bool = False,
    int8: bool = True,
    float_layers: str | Sequence[str] = (),
    ranges: Mapping[str, tuple[float, float]] | None = None,
    vnni_only: bool = False,
    histograms: str | PathLike[str] | None = None,
    shard: str | None = None,
) -> Calibration:
    """Runs the batches through a float net, once, and builds its int8 twin.

    Each net is a core.Net, a NetDef, its bytes or a path. A batch maps input names to arrays, or
    is just the array for a net with one input. The keywords are the flags of the command, and
    `output_dir` gets the same files.
    """
    from quantscope._runtime import caffe2_pb2, native, serialize

    if isinstance(batches, Mapping):
        batches = [batches]
    conversion = native.Int8Options(
        method, percentile, vnni_only, names(float_layers), dict(ranges or {})
    )
    options = native.CalibrationOptions(output_dir, histograms, shard, conversion if int8 else None)
    options.choose(method, bits, symmetric, percentile=percentile, power_of_two=power_of_two)
    dump, report, converted = native.calibrate(
        serialize(init_net), serialize(predict_net), iter(batches), options
    )
    for net in converted.keys() & {"init_net", "predict_net"}:
        converted[net] = caffe2_pb2.NetDef.FromString(converted[net])
    return Calibration(dump, report, **converted)
