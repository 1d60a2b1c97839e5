"""An observer for torchao's PT2E quantization, over quantscope's histogram."""

from torchao.quantization.pt2e.observer import UniformQuantizationObserverBase

from quantscope._torch_observer import HistogramObserving, snapshot

__all__ = ["HistogramObserver", "snapshot"]


class HistogramObserver(HistogramObserving, UniformQuantizationObserverBase):  # type: ignore[misc]
    """Takes the place of torchao.quantization.pt2e.HistogramObserver, and its arguments."""
