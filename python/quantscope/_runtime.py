"""Caffe2 and our extension for it. Everything that needs them imports this, and only on use."""

from __future__ import annotations

import operator
import os
from functools import cache
from os import PathLike
from typing import Any, NoReturn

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

__all__ = ["caffe2_pb2", "dyndep", "native", "new_observation", "serialize", "workspace"]


@cache
def _save_dumps_in_os_exit() -> None:
    """Forked workers, those of multiprocessing included, end by os._exit, which runs no hooks."""
    exit_now = os._exit

    def save_and_exit(status: int) -> NoReturn:
        status = operator.index(status)  # A bad argument must fail before the nets are stopped.
        native.save_before_immediate_exit()
        exit_now(status)

    os._exit = save_and_exit


def new_observation(path: str | PathLike[str] | None, **options: Any) -> native.Observation:
    if path is not None:
        _save_dumps_in_os_exit()
    return native.Observation(path, **options)


def serialize(net: Any) -> bytes:
    """From a core.Net, a NetDef, its bytes or the path of its file."""
    if isinstance(net, (str, PathLike)):
        return native.read_net(net)
    return bytes(workspace.StringifyProto(net))
