"""Exact, fast quantization calibration for ONNX, Caffe2 and PyTorch."""

from quantscope._calibrate import Calibration, calibrate, calibrate_onnx
from quantscope._core import (
    Distortion,
    Drift,
    Dump,
    Error,
    Histogram,
    QuantParams,
    RangeUse,
    TensorDrift,
    TensorRecord,
    __version__,
    drift,
    read_dump,
)
from quantscope._from_onnx import from_onnx
from quantscope._observe import Observation, observe

__all__ = [
    "Calibration",
    "Distortion",
    "Drift",
    "Dump",
    "Error",
    "Histogram",
    "Observation",
    "QuantParams",
    "RangeUse",
    "TensorDrift",
    "TensorRecord",
    "__version__",
    "calibrate",
    "calibrate_onnx",
    "drift",
    "from_onnx",
    "observe",
    "read_dump",
]
