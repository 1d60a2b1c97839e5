"""Exact, fast quantization calibration for ONNX, Caffe2 and PyTorch."""

from quantscope._calibrate import Calibration, calibrate, calibrate_onnx
from quantscope._core import (
    Dump,
    Error,
    Histogram,
    QuantParams,
    TensorRecord,
    __version__,
    read_dump,
)
from quantscope._from_onnx import from_onnx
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
    "calibrate_onnx",
    "from_onnx",
    "observe",
    "read_dump",
]
