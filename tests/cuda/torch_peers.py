"""Prints "KEY SECONDS" for PyTorch on the cases of gpu_bench.cc, timed in the same way."""

import time

import torch

CALLS = 20


def report(key, enqueue, *arguments):
    def burst():
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            enqueue(*arguments)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / CALLS

    print(key, min(burst() for _ in range(10)))


def histogram(values, low, high):
    """The range is given, which spares PyTorch the trip to the host that real use needs."""
    torch.aminmax(values)
    torch.histc(values, 2048, low, high)


for count in (1 << 26, 1 << 21, 1 << 16):
    normals = torch.randn(count, device="cuda")
    inputs = {"dense": normals, "relu": normals.relu(), "saturated": normals.clamp(0, 0.75)}
    for name, values in inputs.items():
        report(f"{name}/{count}", histogram, values, values.min().item(), values.max().item())

ones = torch.ones(1 << 24, device="cuda")
for n, p in ((1, 0.9), (20, 0.2), (100, 0.3), (100_000, 0.4)):
    report(f"n={n},p={p}", torch.binomial, n * ones, p * ones)
report("pairs", torch.binomial, torch.randint_like(ones, 1, 1000), torch.rand_like(ones))
