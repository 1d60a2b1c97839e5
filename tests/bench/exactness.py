"""The squared error of l2 on the raw values, as a multiple of a brute-force search's."""

import numpy as np
import quantscope
import torch
from torch.ao.quantization import HistogramObserver

COUNT = 100_000
random = np.random.default_rng(0)
normal = random.standard_normal(COUNT)
SHAPES = {
    "Normal": normal,
    "ReLU": np.maximum(normal, 0),
    "ReLU6": np.clip(4 * normal + 2, 0, 6),
    "GELU": torch.nn.functional.gelu(torch.tensor(3 * normal)).numpy(),
    "Log-normal": np.exp(normal),
    "Student's t, 3 degrees": random.standard_t(3, COUNT),
    "Uniform bfloat16": torch.tensor(random.uniform(-1, 3, COUNT)).bfloat16().float().numpy(),
    "Whole numbers to 1000": random.integers(0, 1000, COUNT),
    "Normal, 40% on one value": np.where(random.random(COUNT) < 0.4, 1.2345, normal),
}


def error(values, scale, zero_point, top):
    levels = np.clip(np.rint(values / scale) + zero_point, 0, top)
    return np.square((levels - zero_point) * scale - values).sum()


def brute_force(values, top):
    """Over 2,000 scales, each with every zero point."""
    covering = (max(values.max(), 0) - min(values.min(), 0)) / top
    levels = np.arange(-top - 1, top + 2)
    kept = np.clip(levels, -np.arange(top + 1)[:, None], top - np.arange(top + 1)[:, None])
    least = np.inf
    for scale in covering * np.append(np.geomspace(0.05, 1.2, 1999), 1):
        cells = np.clip(np.rint(values / scale), -top - 1, top + 1).astype(int) + top + 1
        counts, sums = (np.bincount(cells, weights, len(levels)) for weights in (None, values))
        least = min(least, (scale**2 * kept**2 @ counts - 2 * scale * kept @ sums).min())
    return least + np.square(values).sum()


def ratios(values, bits):
    top, exact = 2**bits - 1, values.astype(np.float64)
    histogram, observer = quantscope.Histogram(), HistogramObserver(quant_min=0, quant_max=top)
    histogram.add(values)
    observer(torch.from_numpy(values))
    ours, least = histogram.choose("l2", bits), brute_force(exact, top)
    choices = (ours.scale, ours.zero_point), map(float, observer.calculate_qparams())
    return [error(exact, *choice, top) / least for choice in choices]


def main():
    print("| Data | 8 bits | PyTorch, 8 bits | 4 bits | PyTorch, 4 bits |\n|---|---|---|---|---|")
    for name, values in SHAPES.items():
        cells = [ratio for bits in (8, 4) for ratio in ratios(values.astype(np.float32), bits)]
        print(f"| {name} |", " | ".join(f"{ratio:.3f}" for ratio in cells), "|")


if __name__ == "__main__":
    main()
