"""Random nets, converted on one shape and few samples, and then run on others.

QUANTSCOPE_SEEDS=FIRST:END runs other seeds than the quick set.
"""

import os

import numpy as np
import quantscope
from nets import Net, decibels, run

SEEDS = range(*map(int, os.environ.get("QUANTSCOPE_SEEDS", "0:60").split(":")))


class RandomNet(Net):
    """Each block takes images with `self.channels` channels and gives others of any size."""

    def __init__(self, seed):
        super().__init__(seed)
        self.inputs = self.channels = self.pick(3, 16, 32)
        self.samples, self.side = self.pick((1, 12), (8, 12), (128, 1), (4, 7))
        # One pixel would show nothing of what a larger kernel does on other images.
        self.kernels = [3, 3] if self.side > 1 else []
        blocks = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("block_")]
        y = self.layer("x", self.pick(32, 48, 64))
        for _ in range(self.pick(1, 2, 3, 4)):
            y = self.pick(*blocks)(y)
        self.nets = self.finish(self.head(y), *[y][: self.pick(0, 1)])

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def gains(self, count):
        gains = self.pick(1, 4, 30) ** self.random.random(count, np.float32)
        return gains / np.sqrt(np.square(gains).mean())

    def layer(self, x, rows=None, kernel=None, activates=True, **arguments):
        rows, kernel = rows or self.channels, kernel or self.pick(1, *self.kernels)
        groups = self.pick(1, 1, 1, 2, 4, self.channels)
        groups = groups if self.channels % groups == rows % groups == 0 else 1
        weight = self.normal(rows, self.channels // groups, kernel, kernel)
        weight *= self.gains(rows)[:, None, None, None] * np.sqrt(2 / weight[0].size)
        self.channels = rows
        y = self.conv(x, weight, group=groups, **arguments)
        return self.activate(y) if activates else y

    def activate(self, x):
        kind = self.pick("Relu", "Relu", "Clip", "Tanh", "Swish", "LeakyRelu", "Copy")
        return self.op(kind, x, **({"min": 0.0, "max": 6.0} if kind == "Clip" else {}))

    def block_strided(self, x):
        return self.layer(x, self.pick(24, 32, 64), stride=2)

    def block_residual(self, x):
        return self.activate(self.op(self.pick("Add", "Sum"), x, self.layer(x, activates=False)))

    def block_branches(self, x):
        before, left = self.channels, self.layer(x, 16)
        self.channels = before
        joined = self.op("Concat", left, self.layer(x, 32), outputs=2, axis=1)
        self.channels = 48
        return joined

    def block_pooled_broadcast(self, x):
        """The two operands have one shape on images of a single pixel."""
        pooled = self.op(self.pick("AveragePool", "MaxPool"), x, global_pooling=1)
        summary = self.layer(pooled, kernel=1, activates=False)
        if self.pick(0, 1):
            return self.op("Mul", x, self.op("Sigmoid", summary))
        return self.op("Add", *self.random.permutation([self.layer(x), summary]).tolist())

    def block_batch_broadcast(self, x):
        """The two operands have one shape in batches of one."""
        first = self.op("Gather", x, self.constant([0], np.int32))
        return self.op("Add", self.layer(x), self.layer(first))

    def block_constant(self, x):
        numbers = self.constant(self.gains(self.channels).reshape(-1, 1, 1))
        return self.op(self.pick("Add", "Sub", "Mul"), x, numbers)

    def block_batch_norm(self, x):
        scale, shift = self.gains(self.channels), 0.3 * self.normal(self.channels)
        constants = map(self.constant, (scale, shift, -shift, np.ones(self.channels)))
        return self.activate(self.op("SpatialBN", x, *constants, is_test=1))

    def block_pool(self, x):
        return self.op(
            self.pick("MaxPool", "AveragePool"), x, kernel=3, pad=1, stride=self.pick(1, 2)
        )

    def block_gather_channels(self, x):
        order = self.constant(self.random.integers(0, self.channels, 32), np.int32)
        self.channels = 32
        return self.op("BatchGather", x, order)

    def block_shared_weights(self, x):
        weight = self.constant(self.normal(self.channels, self.channels, 1, 1) / self.channels**0.5)
        for _ in range(self.pick(2, 4)):
            x = self.op("Add", x, self.op("Tanh", self.op("Conv", x, weight, kernel=1)))
        return x

    def block_along_the_channels(self, x):
        last = self.op("Transpose", x, axes=[0, 2, 3, 1])
        weight = self.normal(64, self.channels) * self.gains(64)[:, None] / self.channels**0.5
        self.channels = 64
        return self.op("Transpose", self.activate(self.fc(last, weight, axis=3)), axes=[0, 3, 1, 2])

    def head(self, x):
        if self.pick(0, 1):
            x = self.op("AveragePool", x, global_pooling=1)
        else:  # On larger images it gives more rows.
            x = self.op("Reshape", x, outputs=2, shape=[-1, self.channels])
        hidden = self.activate(self.fc(x, self.normal(128, self.channels) / self.channels**0.5))
        return self.fc(hidden, self.normal(64, 128) / 11)


def convert(seed):
    """The SQNR that is reported, that on fresh data, and the least on other shapes."""
    net = RandomNet(seed)
    side = net.side

    def draw(count=net.samples, height=side, width=side):
        return net.normal(count, net.inputs, height, width)

    result = quantscope.calibrate(*net.nets, [draw() for _ in range(net.pick(8, 16))])

    def figure(batches):
        exact = [run(net.nets, batch) for batch in batches]
        rounded = [run((result.init_net, result.predict_net), batch) for batch in batches]
        assert [y.shape for ys in exact for y in ys] == [y.shape for ys in rounded for y in ys], (
            seed
        )
        joined = [[np.concatenate(ys, axis=None) for ys in zip(*runs)] for runs in (exact, rounded)]
        return min(*map(decibels, *joined), 60)

    fresh = figure([draw() for _ in range(12)])
    others = [(3, 1, 1), (5, 2, 1), (1, 1, 3)] if side == 1 else [(3, side + 3, 5), (1, 16, 9)]
    on_others = min(figure([draw(*shape), draw(*shape)]) for shape in others)
    return min(result.sqnr_db, 60), fresh, on_others


def test_random_nets():
    reported, fresh, on_others = np.array([convert(seed) for seed in SEEDS]).T

    def seeds(condition):
        return np.array(SEEDS)[condition].tolist()

    print(f"\nPercentiles 0, 1, 5 and 50 over {len(SEEDS)} nets, in dB")
    for name, figures in (("fresh", fresh), ("others", on_others), ("margin", fresh - reported)):
        print(name, np.percentile(figures, [0, 1, 5, 50]).round(1))
    print(f"{np.mean(abs(fresh - reported) <= 3):.1%} are reported to within 3 dB")

    # Other shapes change what a pool or the padding gives, and so the ranges that would suit. A
    # rewrite that does not hold on them is far worse than that: about 0 dB, or a failure.
    assert not seeds(on_others < 3)
    assert not seeds(fresh < 10)
    # In some nets a tensor depends on one sample of each batch, so there are as few as 8 values for
    # a channel and 2 to judge it by. Chance then has its say.
    for wrong in (on_others < 15, fresh < 24, abs(fresh - reported) > 3):
        assert wrong.mean() <= 0.05, seeds(wrong)
