"""Small Caffe2 nets with seeded weights, and stock Caffe2 as the judge of what they compute."""

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, workspace


class Net:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.init_net, self.predict_net = caffe2_pb2.NetDef(), caffe2_pb2.NetDef(name="net")

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def constant(self, values, dtype=np.float32):
        name, values = f"c{len(self.init_net.op)}", np.asarray(values, dtype)
        kind = "GivenTensorFill" if dtype == np.float32 else "GivenTensorIntFill"
        fill = core.CreateOperator(kind, [], name, shape=values.shape, values=values.ravel())
        self.init_net.op.append(fill)
        return name

    def op(self, kind, *inputs, outputs=1, **arguments):
        """Returns the name of the first output."""
        names = [f"t{len(self.predict_net.op)}" + "_" * index for index in range(outputs)]
        self.predict_net.op.append(core.CreateOperator(kind, list(inputs), names, **arguments))
        return names[0]

    def fc(self, x, weight=None, bias=None, **arguments):
        weight = self.normal(256, 256) / 16 if weight is None else weight
        bias = np.zeros(len(weight)) if bias is None else bias
        return self.op("FC", x, self.constant(weight), self.constant(bias), **arguments)

    def mlp(self, x, layers=2, **arguments):
        for _ in range(layers - 1):
            x = self.op("Relu", self.fc(x, **arguments))
        return self.fc(x, **arguments)

    def conv(self, x, weight, **arguments):
        kernel, bias = weight.shape[-1], self.constant(np.zeros(len(weight)))
        arguments = {"kernel": kernel, "pad": kernel // 2, **arguments}
        return self.op("Conv", x, self.constant(weight), bias, **arguments)

    def finish(self, *outputs):
        self.predict_net.external_output[:] = outputs
        return self.init_net, self.predict_net


def run(nets, batch):
    init_net, predict_net = nets
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init_net)
    for name, array in (batch if isinstance(batch, dict) else {"x": batch}).items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(predict_net)
    return [workspace.FetchBlob(name) for name in predict_net.external_output]


def decibels(expected, actual):
    assert expected.shape == actual.shape
    noise = np.square(expected - actual, dtype=np.float64).sum()
    return 10 * np.log10((np.square(expected, dtype=np.float64).sum() + 1e-30) / (noise + 1e-40))


def sqnr(nets, result, batch):
    """Of the converted net's worst output."""
    converted = run((result.init_net, result.predict_net), batch)
    return min(map(decibels, run(nets, batch), converted))


def int8_layers(result):
    return sum(op.type.startswith(("Int8FC", "Int8Conv")) for op in result.predict_net.op)
