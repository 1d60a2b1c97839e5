"""The observer and chooser functions of caffe2.quantization.server.dnnlowp_pybind11.

Names and arguments are the same; docs/migrating.md lists where the behaviour is not.
"""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike, fspath
from typing import NamedTuple, Union

import numpy as np

from quantscope._core import Histogram, QuantParams
from quantscope._observe import Observation, names
from quantscope._runtime import native, new_observation, workspace

Path = Union[str, "PathLike[str]"]
QueryTensorQparam = QuantParams


class Registered(NamedTuple):
    """Stands for the observer of a registration, whose work is done at once."""

    net_name: str


def ClearNetObservers() -> None:
    """Forgets the hooks. Existing nets keep their observers.

    Raises Error if a registration was to write a qparams file, and its dump fitted no net.
    """
    native.clear_hooks()


def ObserveMinMaxOfOutput(
    min_max_file_name: Path, dump_freq: int = -1, delimiter: str = " "
) -> None:
    """Observes the ranges of every net created from now on."""
    new_observation(
        min_max_file_name,
        statistic=native.Statistic.min_max,
        dump_freq=dump_freq,
        delimiter=delimiter,
    ).attach_to_new_nets()


def ObserveHistogramOfOutput(
    out_file_name: Path,
    dump_freq: int = -1,
    mul_nets: bool = False,
    op_filter: str = "",
    delimiter: str = " ",
) -> None:
    """Observes every net created from now on, or those that have an `op_filter` operator."""
    new_observation(
        out_file_name,
        dump_freq=dump_freq,
        mul_nets=mul_nets,
        op_filter=op_filter,
        delimiter=delimiter,
    ).attach_to_new_nets()


def RegisterQuantizationParams(
    min_max_file_name: Path, is_weight: bool = False, qparams_output_file_name: Path = ""
) -> None:
    """Gives the DNNLOWP operators of every net created from now on their output parameters."""
    native.register_params_on_new_nets(
        min_max_file_name, is_weight, fspath(qparams_output_file_name)
    )


def RegisterQuantizationParamsWithHistogram(
    histogram_file_name: Path, is_weight: bool = False, qparams_output_file_name: Path = ""
) -> None:
    RegisterQuantizationParams(histogram_file_name, is_weight, qparams_output_file_name)


def _attach(observation: native.Observation, net_name: str) -> Observation:
    observation.attach(str(net_name))
    return Observation(observation)


def AddHistogramObserver(
    net_name: str,
    out_file_name: Path,
    dump_freq: int = -1,
    mul_nets: bool = False,
    delimiter: str = " ",
) -> Observation:
    """Observes one net of the current workspace."""
    observation = new_observation(
        out_file_name, dump_freq=dump_freq, mul_nets=mul_nets, delimiter=delimiter
    )
    return _attach(observation, net_name)


def AddOutputColumnMaxHistogramObserver(
    net_name: str,
    out_file_name: Path,
    observe_column_max_for_blobs: Sequence[str],
    dump_freq: int = -1,
    bin_nums: int = 16,
    mul_nets: bool = False,
    delimiter: str = " ",
) -> Observation:
    """For each column of these matrices, a histogram of its largest magnitude in each run."""
    observation = new_observation(
        out_file_name,
        statistic=native.Statistic.column_max,
        include=names(observe_column_max_for_blobs),
        dump_freq=dump_freq,
        nbins=bin_nums,
        mul_nets=mul_nets,
        delimiter=delimiter,
    )
    return _attach(observation, net_name)


def AddRegisterQuantizationParamsWithHistogramObserver(
    net_name: str,
    histogram_file_name: Path,
    is_weight: bool = False,
    qparams_output_file_name: Path = "",
) -> Registered:
    """Registers parameters on one net of the current workspace, before its first run."""
    native.register_params(
        str(net_name),
        histogram_file_name,
        is_weight,
        fspath(qparams_output_file_name),
    )
    return Registered(str(net_name))


def DumpHistogramFile(ob: Observation) -> None:
    """Writes everything that the observer has counted so far."""
    if not isinstance(ob, Observation):
        raise TypeError(f"expected an observer that gathers data, got {type(ob).__name__}")
    ob.dump()


DumpOutputColumnMaxHistogramFile = DumpHistogramFile


def ChooseQuantizationParams(blob_name: str) -> tuple[float, int]:
    """(scale, zero_point) for a float blob, by the weight flags; (1.0, 0) for any other."""
    values = workspace.FetchBlob(blob_name) if workspace.HasBlob(str(blob_name)) else None
    if values is None:
        native.warn(f"Can't find blob {blob_name}")
    elif not isinstance(values, np.ndarray):
        native.warn(f"Blob {blob_name} is not a tensor")
    elif values.dtype.kind != "f":
        native.warn(f"Blob {blob_name} is not a float tensor")
    else:
        histogram = Histogram()
        histogram.add(values)
        params = native.choose_for_weights(histogram)
        return params.scale, params.zero_point
    return 1.0, 0


def ChooseStaticQuantizationParams(
    min: float,
    max: float,
    bins: Sequence[int],
    preserve_sparsity: bool = True,
    precision: int = 8,
    quant_scheme: str = "min_max",
    p99_threshold: float = 0.99,
    is_weight: bool = False,
) -> QuantParams:
    """Parameters from equal bins over [min, max]. The other arguments override `is_weight`."""
    return native.choose_from_bins(
        min, max, list(map(int, bins)), preserve_sparsity, precision, quant_scheme, p99_threshold
    )


def AddScaleZeroOffsetArgumentsWithHistogram(
    net_def_bytes: bytes, histogram_file_name: Path
) -> bytes:
    """The serialized net, with Y_scale and Y_zero_point on its DNNLOWP operators."""
    return native.with_params(net_def_bytes, histogram_file_name)
