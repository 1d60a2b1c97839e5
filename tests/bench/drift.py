"""How often `quantscope.drift` raises a false alarm, and how often it misses a costly change.

    drift.py [FOLDER...]

A folder holds calibration.npz, evaluation.npz, and float.onnx or else init_net.pb and
predict_net.pb. The default is the embedded example. Each window has 32 evaluation samples, and is
observed in both the float net and the int8 one.
"""

import functools
import operator
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import quantscope
from caffe2.proto import caffe2_pb2
from caffe2.python import workspace

EXAMPLE = Path(__file__).parents[2] / "examples" / "fashion"
WINDOW, PIECE, MOST_SAMPLES = 32, 4, 256
SCALES = (0.1, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.05, 1.1, 1.15, 1.2, 1.3, 1.5, 2, 4)
OFFSETS = (-2, -1, -0.5, -0.3, -0.2, -0.1, 0.1, 0.2, 0.3, 0.5, 1, 2)  # In standard deviations.
COSTLY_DECIBELS = 6


class Caffe2Net:
    def __init__(self, folder, prefix):
        self.files = folder / f"{prefix}init_net.pb", folder / f"{prefix}predict_net.pb"
        self.init, self.net = (caffe2_pb2.NetDef.FromString(f.read_bytes()) for f in self.files)

    def run(self, batches):
        """Each batch's outputs and dump."""
        workspace.ResetWorkspace()
        workspace.RunNetOnce(self.init)
        for batch in batches:
            for blob, values in batch.items():
                workspace.FeedBlob(blob, values)
            with quantscope.observe() as seen:
                workspace.RunNetOnce(self.net)
            yield [workspace.FetchBlob(blob) for blob in self.net.external_output], seen.snapshot()


class OnnxNet:
    def __init__(self, path):
        self.path = path

    def run(self, batches):
        session = onnxruntime.InferenceSession(self.path)
        for batch in batches:
            pieces = [rows(batch, slice(i, i + PIECE)) for i in range(0, size(batch), PIECE)]
            observed = quantscope.calibrate_onnx(self.path, pieces, int8=False)
            yield session.run(None, batch), observed.histograms


def size(batch):
    return len(next(iter(batch.values())))


def rows(batch, which):
    return {name: values[which] for name, values in batch.items()}


def calibrated_nets(folder, out):
    data = dict(np.load(folder / "calibration.npz"))
    step = max(PIECE, size(data) // 25)
    batches = [rows(data, slice(i, i + step)) for i in range(0, size(data), step)]
    if (folder / "float.onnx").exists():
        quantscope.calibrate_onnx(folder / "float.onnx", batches, out)
        return OnnxNet(folder / "float.onnx"), OnnxNet(out / "int8.onnx")
    original = Caffe2Net(folder, "")
    quantscope.calibrate(*original.files, batches, out)
    return original, Caffe2Net(out, "int8_")


def healthy_windows(net, data, random):
    pieces = [rows(data, slice(i, i + PIECE)) for i in range(0, size(data) - PIECE + 1, PIECE)]
    dumps = [dump for _, dump in net.run(pieces)]
    for _ in range(100):
        chosen = random.choice(len(dumps), WINDOW // PIECE, replace=False)
        yield functools.reduce(operator.add, (dumps[i] for i in chosen))


def changed_windows(data):
    """The first is unchanged. Integer inputs have no scale or offset."""
    window = rows(data, slice(WINDOW))
    floats = {name: x for name, x in window.items() if x.dtype == np.float32}
    changes = [(1, 0), *((scale, 0) for scale in SCALES), *((1, offset) for offset in OFFSETS)]
    return [
        {**window, **{name: x * scale + np.float32(offset * x.std()) for name, x in floats.items()}}
        for scale, offset in (changes if floats else changes[:1])
    ]


def sqnr(expected, actual):
    ratios = (np.linalg.norm(y) / np.linalg.norm(z - y) for y, z in zip(expected, actual))
    return 20 * np.log10(min(ratios))


def measure(folder, out):
    nets = calibrated_nets(folder, out)
    data = dict(np.load(folder / "evaluation.npz"))
    random = np.random.default_rng(0)
    data = rows(data, random.permutation(size(data))[:MOST_SAMPLES])
    false_alarms = [
        sum(not quantscope.drift(out, dump).fits for dump in healthy_windows(net, data, random))
        for net in nets
    ]
    runs = [
        [(y, quantscope.drift(out, d)) for y, d in net.run(changed_windows(data))] for net in nets
    ]
    decibels = np.array([sqnr(a[0], b[0]) for a, b in zip(*runs)])
    costly = decibels <= decibels[0] - COSTLY_DECIBELS
    misses = [sum(drift.fits for (_, drift), bad in zip(run, costly) if bad) for run in runs]
    return false_alarms, costly.sum(), misses


def main():
    print("| Net | False alarms in 100: float, int8 | Costly changes | Missed: float, int8 |")
    print("|---|---|---|---|")
    for folder in map(Path, sys.argv[1:] or [EXAMPLE]):
        with tempfile.TemporaryDirectory() as out:
            alarms, costly, misses = measure(folder, Path(out))
        pairs = [", ".join(map(str, pair)) for pair in (alarms, misses)]
        print(f"| {folder.name} | {pairs[0]} | {costly} | {pairs[1]} |", flush=True)


if __name__ == "__main__":
    main()
