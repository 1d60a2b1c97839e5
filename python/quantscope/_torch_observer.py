"""The observer behind `quantscope.torch` and `quantscope.torchao`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import torch

from quantscope._core import Dump, Histogram
from quantscope._torch_counts import TensorCounts


class HistogramObserving(torch.nn.Module):  # type: ignore[misc]
    """Comes before the UniformQuantizationObserverBase of torch.ao or of torchao among the bases.

    `method` and `percentile` are those of Histogram.choose. `bins` and `upsample_rate` have no
    effect, because the histogram finds its own resolution.
    """

    def __init__(
        self,
        bins: int = 2048,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_tensor_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        *,
        method: str | None = None,
        percentile: float | None = None,
        upsample_rate: int | None = None,
        **kwargs: Any,
    ) -> None:
        if qscheme not in (torch.per_tensor_affine, torch.per_tensor_symmetric):
            raise NotImplementedError(f"HistogramObserver is per tensor, and cannot do {qscheme}")
        if kwargs.get("is_dynamic"):
            raise NotImplementedError("HistogramObserver is for static quantization")
        if dtype.is_floating_point:
            raise NotImplementedError(f"HistogramObserver is for integer levels, not for {dtype}")
        Histogram().choose(method, percentile=percentile)  # Fails now, not after calibrating.
        super().__init__(
            dtype=dtype,
            qscheme=qscheme,
            reduce_range=reduce_range,
            quant_min=quant_min,
            quant_max=quant_max,
            **kwargs,
        )
        zero_level = self._fixed_zero_level()
        if zero_level is not None and not 0 <= zero_level <= self.quant_max - self.quant_min:
            raise NotImplementedError(
                f"a symmetric {dtype} with reduce_range has its zero point outside its levels"
            )
        self.method = method
        self.percentile = percentile
        self._counts = TensorCounts()

    @property
    def histogram(self) -> Histogram:
        return self._counts.histogram()

    @property
    def min_val(self) -> torch.Tensor:
        return torch.tensor(self.histogram.min, device=self.eps.device)

    @property
    def max_val(self) -> torch.Tensor:
        return torch.tensor(self.histogram.max, device=self.eps.device)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self._counts.add(x)
        return x

    def calculate_qparams(self) -> tuple[torch.Tensor, torch.Tensor]:
        histogram, steps = self.histogram, self.quant_max - self.quant_min
        if histogram.nan_count or histogram.inf_count:
            warnings.warn(f"the range leaves out what is not finite: {histogram}", stacklevel=2)
        if histogram.count == 0 or steps.bit_length() > 16:
            # PyTorch's own warning and defaults; or a grid so fine that clipping never pays.
            scale, zero_point = self._calculate_qparams(self.min_val, self.max_val)
            return scale, zero_point
        params = histogram.choose(
            self.method,
            max(2, steps.bit_length()),
            percentile=self.percentile,
            max_level=steps,
            zero_point=self._fixed_zero_level(),
        )
        return (
            self.eps.new_tensor([max(params.scale, float(self.eps))], dtype=torch.float32),
            self.eps.new_tensor([params.zero_point + self.quant_min], dtype=torch.int64),
        )

    def _fixed_zero_level(self) -> int | None:
        if self.qscheme != torch.per_tensor_symmetric:
            return None
        _, zero_point = self._calculate_qparams(torch.tensor(-1.0), torch.tensor(1.0))
        return int(zero_point) - int(self.quant_min)

    def reset_min_max_vals(self) -> None:
        self._counts = TensorCounts()

    def extra_repr(self) -> str:
        return f"min_val={self.histogram.min}, max_val={self.histogram.max}"

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *args: Any) -> None:
        super()._save_to_state_dict(destination, prefix, *args)
        saved = np.frombuffer(self.histogram.to_bytes(), np.uint8)
        destination[prefix + "counts"] = torch.from_numpy(saved.copy())

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        *args: Any,
    ) -> None:
        saved = state_dict.pop(prefix + "counts", None)
        if saved is None:
            missing_keys.append(prefix + "counts")
        else:
            self._counts = TensorCounts(Histogram(saved.cpu().numpy().tobytes()))
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, *args
        )


def snapshot(model: torch.nn.Module) -> Dump:
    """The statistics of a prepared model's observers, each under its module's name."""
    observers = {
        name or "observer": module.histogram
        for name, module in model.named_modules()
        if isinstance(module, HistogramObserving)
    }
    if not observers:
        raise ValueError("the model holds no HistogramObserver of quantscope")
    return Dump(observers, type(model).__name__)
