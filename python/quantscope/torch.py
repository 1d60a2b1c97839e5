"""An observer for torch.ao's eager and FX modes, over quantscope's histogram."""

from __future__ import annotations

import sys
from typing import Any

from torch.ao.quantization.observer import _ObserverBase

from quantscope._torch_observer import HistogramObserving, snapshot

__all__ = ["HistogramObserver", "snapshot"]


class HistogramObserver(HistogramObserving, _ObserverBase):  # type: ignore[misc]
    """Takes the place of torch.ao.quantization.HistogramObserver, and its arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # torchao passes over observers that it does not know, and leaves their tensors in float.
        pt2e = sys.modules.get("torchao.quantization.pt2e")
        if pt2e is not None:
            pt2e.ObserverBase.register(HistogramObserver)
