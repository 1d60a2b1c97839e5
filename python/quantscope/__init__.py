"""Exact, fast quantization calibration for Caffe2 and PyTorch."""

from quantscope._calibrate import Calibration, calibrate
from quantscope._core import (
    Dump,
    Error,
    Histogram,
    QuantParams,
    TensorRecord,
    __version__,
    read_dump,
)
from quantscope._observe import Observation, observe

__all__ = [
    "Calibration",
    "Dump",
    "Error",
    "Histogram",
    "Observation",
    "QuantParams",
    "TensorRecord",
    "__version__",
    "calibrate",
    "observe",
    "read_dump",
]


def __getattr__(name: str) -> object:
    # On demand, because it needs Caffe2 and ONNX.
    if name == "from_onnx":
        from quantscope._onnx import from_onnx

        return from_onnx
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
