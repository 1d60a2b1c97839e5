#!/usr/bin/env python
"""Collection and choosing speed beside PyTorch, ONNX Runtime and fast-histogram, on one thread.

Each peer is timed in a child process of the peers' Python, right after ours on the same values.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SIZES = {"4K": 1 << 12, "256K": 1 << 18, "16M": 1 << 24}
SHAPES = {
    "dense": lambda x: x,
    "ReLU": lambda x: np.maximum(x, 0),
    "ReLU6": lambda x: np.clip(6 * x, 0, 6),
    "constant": lambda x: np.full_like(x, 1.5),
}


def seconds(call, budget=0.15):
    """The least time of a call, over at least three."""
    times = []
    while len(times) < 3 or sum(times) < budget:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def in_turn(arrays, use):
    """Small inputs differ from call to call, so that the branch predictor cannot learn them."""
    return seconds(lambda: [use(array) for array in arrays]) / len(arrays)


def time_peers(arrays):
    import fast_histogram
    import torch
    from onnxruntime.quantization.calibrate import HistogramCollector
    from torch.ao.quantization import HistogramObserver

    torch.set_num_threads(1)
    observer = HistogramObserver()
    collector = HistogramCollector("entropy", False, 2048, 128, 99.99, "same")
    bounds = (arrays.min(), arrays.max() + 1e-3)
    with contextlib.redirect_stdout(io.StringIO()):
        return (
            in_turn(list(map(torch.from_numpy, arrays)), observer),
            in_turn(arrays, lambda x: collector.collect({"x": [x]})),
            in_turn(arrays, lambda x: fast_histogram.histogram1d(x, 2048, bounds)),
            seconds(observer.calculate_qparams),
        )


def serve():
    for path in sys.stdin:
        print(*time_peers(np.load(path.strip())), flush=True)


def compare(peers, scratch):
    import quantscope

    random = np.random.default_rng(0)
    choosing = []
    print("| Data | Values | G values/s | Of read speed | x PyTorch | x ORT | x fast-histogram |")
    print("|---|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        for label, size in SIZES.items():
            arrays = shape(random.standard_normal((max(1, 65536 // size), size), np.float32))
            histogram = quantscope.Histogram()
            ours = in_turn(list(arrays), histogram.add)
            reading = in_turn(list(arrays), np.max)
            np.save(scratch, arrays)
            print(scratch, file=peers.stdin, flush=True)
            *theirs, search = map(float, peers.stdout.readline().split())
            ratios = " | ".join(f"{peer / ours:.1f}" for peer in theirs)
            print(
                f"| {name} | {label} | {size / ours / 1e9:.1f} | {reading / ours:.0%} | {ratios} |"
            )
            if label == "256K" and name != "constant":
                choosing.append((name, histogram, search))

    print("\n| Data | l2, ms | x PyTorch's search | l1, ms | kl, ms | percentile, ms |")
    print("|---|---|---|---|---|---|")
    for name, histogram, search in choosing:
        methods = ("l2", "l1", "kl", "percentile")
        l2, *rest = (seconds(lambda h=histogram, m=method: h.choose(m)) for method in methods)
        others = " | ".join(f"{1e3 * time:.2f}" for time in rest)
        print(f"| {name} | {1e3 * l2:.2f} | {search / l2:.0f} | {others} |")


def main():
    if sys.argv[1:] == ["--serve"]:
        return serve()
    command = [os.environ["PEERS_PYTHON"], "-W", "ignore", __file__, "--serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, **pipes) as peers:
        return compare(peers, Path(folder) / "values.npy")


if __name__ == "__main__":
    main()
