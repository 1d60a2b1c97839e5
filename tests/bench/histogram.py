"""Collection and choosing speed beside PyTorch, ONNX Runtime and fast-histogram, on one thread."""

import contextlib
import io
import time

import fast_histogram
import numpy as np
import quantscope
import torch
from onnxruntime.quantization.calibrate import HistogramCollector
from torch.ao.quantization import HistogramObserver

SIZES = {"4K": 1 << 12, "256K": 1 << 18, "16M": 1 << 24}
SHAPES = {
    "Dense": lambda x: x,
    "ReLU": lambda x: np.maximum(x, 0),
    "ReLU6": lambda x: np.clip(6 * x, 0, 6),
    "Constant": lambda x: np.full_like(x, 1.5),
}


def seconds(call, arguments=(None,)):
    """The least mean time of a call, over at least five passes through the arguments."""
    times = []
    while len(times) < 5 or sum(times) < 0.2:
        began = time.perf_counter()
        for argument in arguments:
            call(argument)
        times.append(time.perf_counter() - began)
    return min(times) / len(arguments)


def time_collectors(arrays, histogram, observer):
    collector = HistogramCollector("entropy", False, 2048, 128, 99.99, "same")
    bounds = (arrays.min(), arrays.max() + 1e-3)
    with contextlib.redirect_stdout(io.StringIO()):
        return (
            seconds(histogram.add, list(arrays)),
            seconds(np.max, list(arrays)),
            seconds(observer, list(torch.from_numpy(arrays))),
            seconds(lambda x: collector.collect({"x": [x]}), list(arrays)),
            seconds(lambda x: fast_histogram.histogram1d(x, 2048, bounds), list(arrays)),
        )


def choosing_row(name, histogram, observer):
    l2, *rest = (seconds(histogram.choose, [method]) for method in ("l2", "l1", "kl"))
    search = seconds(HistogramObserver.calculate_qparams, [observer])
    others = " | ".join(f"{1e3 * time:.2f}" for time in rest)
    return f"| {name} | {1e3 * l2:.2f} | {search / l2:.0f}x | {others} |"


def main():
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    choosing = []
    print(
        "| Data | Values | G values/s | Of read speed | PyTorch | ONNX Runtime | fast-histogram |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        for label, size in SIZES.items():
            # Small inputs differ from call to call, so that no branch predictor learns them.
            arrays = shape(random.standard_normal((max(1, 65536 // size), size), np.float32))
            histogram, observer = quantscope.Histogram(), HistogramObserver()
            ours, reading, *peers = time_collectors(arrays, histogram, observer)
            ratios = " | ".join(f"{peer / ours:.1f}x" for peer in peers)
            print(
                f"| {name} | {label} | {size / ours / 1e9:.1f} | {reading / ours:.0%} | {ratios} |"
            )
            if label == "256K" and name != "Constant":
                choosing.append(choosing_row(name, histogram, observer))
    print("\n| Data | l2, ms | PyTorch's search | l1, ms | kl, ms |\n|---|---|---|---|---|")
    print(*choosing, sep="\n")


if __name__ == "__main__":
    main()
