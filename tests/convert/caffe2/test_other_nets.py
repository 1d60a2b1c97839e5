"""Nets from Caffe2's own builders, converted and then run in plain Caffe2."""

import numpy as np
import quantscope
from caffe2.proto import caffe2_pb2
from caffe2.python import brew, model_helper, rnn_cell, workspace

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def run(init_net, predict_net, batch):
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init_net)
    for name, array in batch.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(predict_net)
    return workspace.FetchBlob("y")


def check(model, draw, int8_type):
    init_net, predict_net = model.param_init_net.Proto(), model.net.Proto()
    for seed, op in enumerate(init_net.op):
        op.device_option.CopyFrom(caffe2_pb2.DeviceOption(random_seed=seed))
    predict_net.external_output.append("y")
    result = quantscope.calibrate(init_net, predict_net, [draw() for _ in range(6)])
    assert int8_type in [op.type for op in result.predict_net.op]
    batch = draw()
    expected = run(init_net, predict_net, batch)
    error = run(result.init_net, result.predict_net, batch) - expected
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(expected)


def test_recurrent_net_between_dense_layers():
    model = model_helper.ModelHelper("lstm")
    states = [model.param_init_net.ConstantFill([], name, shape=[1, 16, 64]) for name in "hc"]
    steps = model.net.Transpose("x", "steps", axes=[1, 0, 2])
    hidden = rnn_cell.LSTM(model, steps, None, states, 128, 64, "lstm", forward_only=True)[0]
    brew.fc(model, model.net.Tanh(hidden, "squashed"), "y", 64, 512, axis=2)
    check(model, lambda: {"x": normal(16, 9, 128)}, "Int8FC")


def test_sparse_features_of_varying_length():
    model = model_helper.ModelHelper("ranking")
    table = model.param_init_net.GaussianFill([], "table", shape=[1000, 256])
    pooled = model.net.SparseLengthsSum([table, "ids", "counts"], "pooled")
    brew.fc(model, brew.relu(model, brew.fc(model, pooled, "h", 256, 256), "h"), "y", 256, 8)

    def draw():
        counts = RANDOM.integers(1, 5, 128, np.int32)
        return {"counts": counts, "ids": RANDOM.integers(0, 1000, counts.sum())}

    check(model, draw, "Int8FCRelu")


def test_images_of_varying_size():
    model = model_helper.ModelHelper("unet")
    skip = brew.relu(model, brew.conv(model, "x", "skip", 16, 32, 3, pad=1), "skip")
    small = brew.max_pool(model, skip, "small", kernel=2, stride=2)
    large = brew.conv_transpose(model, small, "large", 32, 32, 2, stride=2)
    brew.conv(model, brew.concat(model, [large, skip], "both"), "y", 64, 32, 3, pad=1)
    check(model, lambda: {"x": normal(2, 16, *2 * RANDOM.integers(8, 16, 2))}, "Int8Conv")
