"""`quantscope.from_onnx`"""

from __future__ import annotations

from os import PathLike
from typing import Any


def from_onnx(path: str | PathLike[str]) -> tuple[Any, Any]:
    """Reads an ONNX file as Caffe2's (init_net, predict_net), with the same blob names.

    Raises ValueError, listing every operator that cannot be taken and why.
    """
    from quantscope._runtime import caffe2_pb2, native

    if not hasattr(native, "from_onnx"):
        raise ImportError("quantscope.from_onnx needs a quantscope built with ONNX Runtime")
    init_net, predict_net = map(caffe2_pb2.NetDef.FromString, native.from_onnx(path))
    return init_net, predict_net
