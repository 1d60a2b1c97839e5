"""`quantscope.calibrate` and `quantscope.calibrate_onnx`"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from quantscope._core import Dump, Error
from quantscope._observe import names

if TYPE_CHECKING:
    from quantscope._calibration import Subject


@dataclass(frozen=True)
class Calibration:
    """The results. All but the first two are None where no int8 net was asked for.

    The int8 net is `init_net` and `predict_net` for Caffe2, and `model` for ONNX. `float_model` is
    the translation of a Caffe2 net. The two measures of accuracy are None if no samples could be
    held out from the fit.
    """

    histograms: Dump = field(repr=False)
    report: bytes = field(repr=False)
    init_net: Any = field(default=None, repr=False)
    predict_net: Any = field(default=None, repr=False)
    sqnr_db: float | None = None
    top1_agreement: float | None = None
    speedup: float | None = None
    summary: str | None = field(default=None, repr=False)
    model: bytes | None = field(default=None, repr=False)
    float_model: bytes | None = field(default=None, repr=False)


def calibrate(
    init_net: Any,
    predict_net: Any,
    batches: Iterable[Any],
    output_dir: str | PathLike[str] | None = None,
    *,
    target: str = "caffe2",
    **options: Any,
) -> Calibration:
    """Runs the batches through a float Caffe2 net, once, and builds its int8 twin.

    Each net is a core.Net, a NetDef, its bytes or a path. `target` is "caffe2" or "onnx". The rest
    is as for `calibrate_onnx`.
    """
    from quantscope._runtime import caffe2_pb2, native, serialize

    return _run(
        lambda: native.subject(serialize(init_net), serialize(predict_net), target),
        [init_net, predict_net],
        caffe2_pb2.NetDef.FromString,
        batches,
        output_dir,
        **options,
    )


def calibrate_onnx(
    model: Any,
    batches: Iterable[Any],
    output_dir: str | PathLike[str] | None = None,
    **options: Any,
) -> Calibration:
    """Runs the batches through a float ONNX model, once, and builds its int8 twin.

    The model is a path, its bytes or a ModelProto. A batch maps input names to arrays, or is just
    the array for a model with one input. `output_dir` gets the same files as from the command.

    The keywords are the command's flags: method, percentile, bits, symmetric, power_of_two, int8,
    min_sqnr, float_layers, ranges, vnni_only, histograms, shard and test_data, which is more
    batches.
    """
    try:
        from quantscope._calibration import onnx_subject
    except ImportError as error:
        raise ImportError(
            f"calibrate_onnx needs ONNX Runtime, and this copy was built without it ({error})"
        ) from None

    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    return _run(lambda: onnx_subject(model), [model], bytes, batches, output_dir, **options)


def _each(batches: Iterable[Any]) -> Iterator[Any]:
    return iter([batches] if isinstance(batches, Mapping) else batches)


def _run(
    make_subject: Callable[[], Subject],
    nets: list[Any],
    parse_net: Callable[[bytes], Any],
    batches: Iterable[Any],
    output_dir: str | PathLike[str] | None,
    *,
    method: str | None = None,
    percentile: float | None = None,
    bits: int = 8,
    symmetric: bool = False,
    power_of_two: bool = False,
    int8: bool = True,
    min_sqnr: float | None = None,
    float_layers: str | Sequence[str] = (),
    ranges: Mapping[str, tuple[float, float]] | None = None,
    vnni_only: bool = False,
    histograms: str | PathLike[str] | None = None,
    shard: str | None = None,
    test_data: Iterable[Any] | None = None,
) -> Calibration:
    from quantscope import _calibration

    options = _calibration.Options(
        output_dir=output_dir,
        net_files=[net for net in nets if isinstance(net, (str, PathLike))],
        method=method,
        percentile=percentile,
        bits=bits,
        symmetric=symmetric,
        power_of_two=power_of_two,
        int8=int8,
        min_sqnr=min_sqnr,
        float_layers=names(float_layers),
        ranges=dict(ranges or {}),
        vnni_only=vnni_only,
        histograms=histograms,
        shard=shard,
    )
    # The subject goes when the call ends, even if a traceback outlives it.
    dump, report, files, results = _calibration.calibrate(
        make_subject(), _each(batches), None if test_data is None else _each(test_data), options
    )
    if output_dir is None and any(name.endswith(".data") for name in files):
        raise Error("a model of over 2 GB keeps its weights in a second file; give an output_dir")
    for net in ("init_net", "predict_net"):
        if f"int8_{net}.pb" in files:
            results[net] = parse_net(files[f"int8_{net}.pb"])
    return Calibration(
        dump, report, model=files.get("int8.onnx"), float_model=files.get("float.onnx"), **results
    )
