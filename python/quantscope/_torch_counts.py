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
        # None for a device on which the kernels cannot run.
        self._on_device: dict[torch.device, _cuda.DeviceHistogram | None] = {}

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
        with torch.cuda.device(tensor.device):
            if tensor.device not in self._on_device:
                self._on_device[tensor.device] = _cuda.DeviceHistogram.create_if_supported()
            counts = self._on_device[tensor.device]
            if counts is None:
                return False
            # Order means nothing to a histogram, so any dense layout is read as it lies.
            axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
            dense = tensor.permute(axes).contiguous()
            stream = torch.cuda.current_stream().cuda_stream
            return counts.try_add(dense.data_ptr(), dense.numel(), element_type, stream)

    def histogram(self) -> Histogram:
        """Waits for the devices, and moves their counts to the host. Their memory is kept."""
        for device, counts in self._on_device.items():
            if counts is not None:
                with torch.cuda.device(device):
                    self._on_host.merge(counts.drain())
        return self._on_host

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorCounts, (self.histogram(),)
