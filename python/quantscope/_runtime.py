"""Caffe2 and our extension for it. Everything that needs them imports this, and only on use."""

from os import PathLike
from typing import Any

try:
    from caffe2.proto import caffe2_pb2
    from caffe2.python import dyndep, workspace

    from quantscope import _caffe2 as native
except ImportError as error:
    raise ImportError(
        "This part of quantscope needs Caffe2, which PyTorch contains up to 1.10 (on conda-forge: "
        "python=3.9 pytorch=1.10.2), and quantscope built beside it. Histogram, dump files and "
        f"quantscope.torch work without it. ({error})"
    ) from None

__all__ = ["caffe2_pb2", "dyndep", "native", "serialize", "workspace", "workspace_address"]


def workspace_address() -> int:
    """How the extension finds the current workspace."""
    blob = "__quantscope_workspace"
    op = caffe2_pb2.OperatorDef(type="QuantscopeWorkspaceAddress", output=[blob])
    workspace.RunOperatorOnce(op)
    address = int(workspace.FetchBlob(blob)[0])
    workspace.C.Workspace.current._remove_blob(blob)
    return address


def serialize(net: Any) -> bytes:
    """From a core.Net, a NetDef, its bytes or the path of its file."""
    if isinstance(net, (str, PathLike)):
        return native.read_net(net)
    return bytes(workspace.StringifyProto(net))
