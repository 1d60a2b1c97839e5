"""Trains the example net on Fashion-MNIST and writes it, with its samples, beside this script.

    scripts/run python examples/fashion/train.py FOLDER

FOLDER holds the data set's four .gz files, as Debian's dataset-fashion-mnist installs them.
"""

import gzip
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from caffe2.python import core
from numpy.typing import NDArray
from torch import nn

HERE = Path(__file__).parent
WIDTHS = (1, 32, 64, 128)
EPOCHS = 2
BATCH = 128


def load(folder: Path, split: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Images as NHWC in [0, 1], and labels."""

    def read(name: str, header: int) -> NDArray[Any]:
        raw = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 28, 28, 1) / np.float32(255)
    return images, read("labels-idx1", 8).astype(np.int64)


def train(images: NDArray[Any], labels: NDArray[Any]) -> nn.Module:
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for before, after in zip(WIDTHS, WIDTHS[1:]):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(WIDTHS[-1] * 9, 64), nn.ReLU(), nn.Linear(64, 10)]
    model = nn.Sequential(*layers, *head)

    inputs, targets = torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(labels)
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(labels)).split(BATCH)]
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
        optimizer.step()
        schedule.step()
    return model


def export(model: nn.Module) -> None:
    init, net = core.Net("fashion_init"), core.Net("fashion")
    parameters = (parameter.detach().numpy() for parameter in model.parameters())

    def fill(name: str, values: NDArray[Any]) -> Any:
        return init.GivenTensorFill([], name, shape=values.shape, values=values.ravel())

    blob = net.AddExternalInput("image")
    for i in range(1, len(WIDTHS)):
        weight = fill(f"conv{i}_w", next(parameters).transpose(0, 2, 3, 1))
        bias = fill(f"conv{i}_b", next(parameters))
        blob = net.Conv([blob, weight, bias], f"conv{i}", kernel=3, pad=1, order="NHWC")
        blob = net.MaxPool(net.Relu(blob, blob), f"pool{i}", kernel=2, stride=2, order="NHWC")
    columns = next(parameters).reshape(64, WIDTHS[-1], 9).transpose(0, 2, 1).reshape(64, -1)
    blob = net.FC([blob, fill("fc_w", columns), fill("fc_b", next(parameters))], "fc")
    last = [fill("logits_w", next(parameters)), fill("logits_b", next(parameters))]
    net.AddExternalOutput(net.FC([net.Relu(blob, blob), *last], "logits"))
    (HERE / "init_net.pb").write_bytes(init.Proto().SerializeToString())
    (HERE / "predict_net.pb").write_bytes(net.Proto().SerializeToString())


def main() -> None:
    images, labels = load(Path(sys.argv[1]), "train")
    export(train(images, labels))
    np.savez_compressed(HERE / "calibration.npz", image=images[:256])
    images, labels = load(Path(sys.argv[1]), "t10k")
    np.savez_compressed(HERE / "evaluation.npz", image=images[:500], label=labels[:500])


if __name__ == "__main__":
    main()
