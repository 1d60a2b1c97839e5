#!/usr/bin/env python
"""The Binomial operator beside NumPy's Generator.binomial and torch.binomial, on one thread.

The peers need a newer Python than Caffe2, so this file runs itself again under $PEERS_PYTHON.
"""

import json
import os
import subprocess
import sys
import timeit

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

SIZES = (1_000_000, 1000)


def cases(size):
    random = np.random.RandomState(0)
    return {
        "n=1, p=0.9": (1, 0.9),
        "n=20, p=0.2": (20, 0.2),
        "n=1000, p=0.009": (1000, 0.009),
        "n=100, p=0.3": (100, 0.3),
        "n=10^6, p=0.4": (10**6, 0.4),
        "arrays, n=1": (np.ones(size, np.int64), np.full(size, 0.9)),
        "arrays, n=1, any p": (np.ones(size, np.int64), random.rand(size)),
        "arrays, n=20": (np.full(size, 20), np.full(size, 0.2)),
        "arrays, n=10^6": (np.full(size, 10**6), np.full(size, 0.4)),
        "a pair each, n<10^6": (random.randint(1, 10**6, size), random.rand(size)),
        "a pair each, n<1000": (random.randint(1, 1000, size), random.rand(size)),
        "a pair each, n<50": (random.randint(1, 50, size), random.rand(size)),
    }


def rates(prepare):
    """Million samples a second for every size and case; `prepare` returns the call to time."""

    def rate(size, n, p):
        calls = max(1, 200_000 // size)
        seconds = min(timeit.repeat(prepare(size, n, p), number=calls, repeat=7))
        return size * calls / seconds / 1e6

    return [rate(size, *pair) for size in SIZES for pair in cases(size).values()]


def prepare_ours(size, n, p):
    import quantscope.ops  # noqa: F401
    from caffe2.python import core, workspace

    workspace.FeedBlob("n", np.asarray(n))
    workspace.FeedBlob("p", np.asarray(p))
    net = core.Net("binomial")
    net.Binomial(["n", "p"], "samples", shape=[size])
    workspace.CreateNet(net)
    name = net.Name()
    return lambda: workspace.C.run_net(name, 1, False)


def prepare_numpy(size, n, p):
    generator = np.random.default_rng(0)
    return lambda: generator.binomial(n, p, size)


def prepare_torch(size, n, p):
    import torch

    n, p = (torch.as_tensor(x, dtype=torch.float32).expand(size).contiguous() for x in (n, p))
    return lambda: torch.binomial(n, p)


def count_out_of_range(total, size=1_000_000):
    from caffe2.python import workspace

    draw = prepare_ours(size, 1, 0.9)
    outside = ones = 0
    for _ in range(total // size):
        draw()
        samples = workspace.FetchBlob("samples")
        outside += np.count_nonzero(samples.view(np.uint64) > 1)
        ones += samples.sum()
    print(f"\n{total:,} samples at n=1, p=0.9: {outside} out of range, mean {ones / total:.6f}")
    return outside


def main():
    if sys.argv[1:] == ["--peers"]:
        return print(json.dumps([rates(prepare_numpy), rates(prepare_torch)]))
    peers = subprocess.check_output([os.environ["PEERS_PYTHON"], __file__, "--peers"])
    labels = [(size, name) for size in SIZES for name in cases(1)]
    print(f"{'M samples/s':<22}{'samples':>10}{'ours':>8}{'NumPy':>8}{'torch':>8}{'ratio':>8}")
    for (size, name), ours, numpy, torch in zip(labels, rates(prepare_ours), *json.loads(peers)):
        ratio = ours / max(numpy, torch)
        print(f"{name:<22}{size:>10,}{ours:>8.0f}{numpy:>8.0f}{torch:>8.0f}{ratio:>7.1f}x")
    return 1 if count_out_of_range(10**9) else 0


if __name__ == "__main__":
    sys.exit(main())
