"""A histogram that takes PyTorch tensors where they are."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import torch

from quantscope._core import Histogram

HAS_KERNELS = find_spec("quantscope._cuda") is not None
if HAS_KERNELS:
    from quantscope import _cuda


class TensorCounts:
    def __init__(self, histogram: Histogram | None = None) -> None:
        self._on_host = histogram or Histogram()
        self._on_device: dict[torch.device, _cuda.DeviceHistogram] = {}

    def add(self, tensor: torch.Tensor) -> None:
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        elif tensor.is_floating_point() and tensor.element_size() == 1:
            tensor = tensor.float()
        if not (tensor.is_cuda and HAS_KERNELS and self._add_on_device(tensor.detach())):
            self._on_host.add(tensor.cpu())

    def _add_on_device(self, tensor: torch.Tensor) -> bool:
        element_type = _cuda.ElementType.__members__.get(str(tensor.dtype).removeprefix("torch."))
        if element_type is None:
            return False
        # Order means nothing to a histogram, so any dense layout is read as it lies.
        axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
        dense = tensor.permute(axes).contiguous()
        with torch.cuda.device(dense.device):
            if dense.device not in self._on_device:
                self._on_device[dense.device] = _cuda.DeviceHistogram()
            stream = torch.cuda.current_stream().cuda_stream
            self._on_device[dense.device].add(dense.data_ptr(), dense.numel(), element_type, stream)
        return True

    def histogram(self) -> Histogram:
        """Waits for the devices, and moves their counts to the host."""
        for device in list(self._on_device):
            with torch.cuda.device(device):
                self._on_host.merge(self._on_device[device].snapshot())
                del self._on_device[device]
        return self._on_host

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorCounts, (self.histogram(),)
