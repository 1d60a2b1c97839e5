"""Ordinary nets and data on which a careless conversion is silently wrong."""

import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import quantscope
from nets import Net, decibels, int8_layers, run, sqnr


def save(nets, folder):
    for name, net in zip(("init_net", "predict_net"), nets):
        (folder / name).write_bytes(net.SerializeToString())
    return ["calibrate", "--init_net=init_net", "--predict_net=predict_net", "--output_dir=out"]


@pytest.mark.parametrize(("layers", "least"), [(2, 35), (3, 33)])
def test_an_add_that_broadcasts_only_in_larger_batches(layers, least):
    net = Net()
    shared = net.fc(net.op("Tanh", "table"), axis=2)
    total = net.op("Add", net.fc("x", axis=2), shared)
    nets = net.finish(net.fc(total, axis=2) if layers == 3 else net.op("Relu", total))

    def draw(samples):
        return {"x": net.normal(samples, 64, 256), "table": net.normal(1, 64, 256)}

    result = quantscope.calibrate(*nets, [draw(1) for _ in range(32)])
    assert int8_layers(result) == layers
    assert min(sqnr(nets, result, draw(samples)) for samples in (1, 4)) > least


def test_a_reshape_that_makes_more_rows_of_a_larger_image():
    net = Net()
    features = net.conv("x", net.normal(64, 32, 3, 3) / 17)
    nets = net.finish(net.fc(net.op("Reshape", features, outputs=2, shape=[-1, 256])))
    result = quantscope.calibrate(*nets, [net.normal(64, 32, 2, 2) for _ in range(4)])
    assert int8_layers(result) == 2
    assert sqnr(nets, result, net.normal(3, 32, 4, 4)) > 27


def test_two_sources_that_take_turns():
    net = Net()
    nets = net.finish(net.mlp("x"))
    gains = [np.float32(1), np.repeat(np.float32([1, 0.02]), 128)]
    for first in (0, 1):
        batches = (net.normal(1024, 256) * gains[(index + first) % 2] for index in range(160))
        result = quantscope.calibrate(*nets, batches)
        assert int8_layers(result) == 2
        figures = [sqnr(nets, result, net.normal(512, 256) * gain) for gain in gains]
        assert min(figures) > 32
        assert abs(result.sqnr_db - np.mean(figures)) < 3


def test_one_batch_in_hundreds_is_covered_too():
    net = Net()
    nets = net.finish(net.mlp("x"))
    quiet = np.repeat(np.float32([1, 0.02]), 128)
    batches = (net.normal(1024, 256) * (1 if index == 101 else quiet) for index in range(300))
    assert sqnr(nets, quantscope.calibrate(*nets, batches), net.normal(512, 256)) > 30


@pytest.mark.parametrize(("rows", "least"), [(4, 28), (32, 32), (64, 33), (256, 33)])
def test_few_samples_do_as_well_as_plain_ranges(rows, least):
    net = Net()
    nets = net.finish(net.mlp("x", 3))
    data, fresh = net.normal(rows, 256), net.normal(2048, 256)
    result = quantscope.calibrate(*nets, [data], min_sqnr=None if rows > 4 else 0)
    figure = sqnr(nets, result, fresh)
    assert int8_layers(result) == 3 or rows == 4
    assert figure > least
    plain = quantscope.calibrate(*nets, [data], method="min_max")
    assert int8_layers(plain) < 3 or figure > sqnr(nets, plain, fresh) - 0.3
    assert abs(result.sqnr_db - figure) < 3


def test_repeated_rows_do_not_flatter():
    net = Net()
    nets = net.finish(net.mlp("x", 3))
    result = quantscope.calibrate(*nets, [np.tile(net.normal(16, 256), (16, 1))])
    figure = sqnr(nets, result, net.normal(2048, 256))
    assert int8_layers(result) == 3
    assert figure > 31
    assert abs(result.sqnr_db - figure) < 3
    assert "on 4 held-out samples" in result.summary


@pytest.mark.parametrize("copies", [1, 4])
def test_one_batch_that_cannot_be_split_gives_no_figure(copies):
    net = Net()
    nets = net.finish(net.mlp(net.op("Reshape", "x", outputs=2, shape=[64, 256]), 3))
    data = net.normal(64, 256)
    batches = [net.random.permutation(data) for _ in range(copies)]
    result = quantscope.calibrate(*nets, batches)
    assert result.sqnr_db is None
    assert "no samples could be held out" in result.summary
    assert sqnr(nets, result, net.normal(64, 256)) > 31
    with pytest.raises(quantscope.Error, match="held out"):
        quantscope.calibrate(*nets, batches, min_sqnr=20)


@pytest.mark.parametrize("last", ["Gather", "Squeeze", "ReduceFrontMax"])
def test_a_badly_scaled_layer_is_seen_through_any_last_operator(last):
    net = Net()
    gains = np.logspace(-3, 0, 256, dtype=np.float32)
    hidden = net.op("Tanh", net.fc("x", net.normal(256, 256) / 16 * gains[:, None]))
    y = net.op("ExpandDims", net.fc(hidden, net.normal(256, 256) / 16 / gains), dims=[0])
    if last == "Gather":
        y = net.op(last, y, net.constant([0], np.int32))
    else:
        y = net.op(last, y, **({"dims": [0]} if last == "Squeeze" else {}))
    nets = net.finish(y)
    result = quantscope.calibrate(*nets, [net.normal(256, 256) for _ in range(8)])
    assert sqnr(nets, result, net.normal(1024, 256)) > 34


@pytest.mark.parametrize("largest", [1, 10, 100])
def test_uneven_rows_before_relu6(largest):
    net = Net()
    gains = largest * np.geomspace(1 / 300, 1, 256, dtype=np.float32)[:, None, None, None]
    y = net.op("Clip", net.conv("x", net.normal(256, 256, 1, 1) / 16 * gains), min=0.0, max=6.0)
    y = net.conv(y, net.normal(256, 1, 3, 3) / 3 / np.minimum(gains, 1), group=256)
    y = net.conv(net.op("Clip", y, min=0.0, max=6.0), net.normal(256, 256, 1, 1) / 16)
    nets = net.finish(y)
    result = quantscope.calibrate(*nets, [net.normal(8, 256, 8, 8) for _ in range(8)])
    assert sqnr(nets, result, net.normal(16, 256, 8, 8)) > 30


@pytest.mark.parametrize("joined", [False, True])
def test_scores_beside_boxes_are_weighed_and_shown(joined):
    net = Net()
    hidden = net.op("Relu", net.fc("x"))
    sizes = np.repeat(np.float32([160, 0.25]), [4, 252])
    weight, bias = net.normal(256, 256) / 16 * sizes[:, None], 2 * sizes
    if joined:
        scores = net.op("Sigmoid", net.fc(hidden, 4 * weight[4:]))
        y = net.op("Concat", net.fc(hidden, weight[:4], bias[:4]), scores, outputs=2, axis=1)
    else:
        y = net.fc(hidden, weight, bias)
    nets = net.finish(y)
    result = quantscope.calibrate(*nets, [net.normal(256, 256) for _ in range(8)])
    fresh = net.normal(1024, 256)
    expected, actual = run(nets, fresh)[0], run((result.init_net, result.predict_net), fresh)[0]
    on_scores = decibels(expected[:, 4:], actual[:, 4:])
    assert on_scores > 34
    shown = re.search(r"([\d.]+) dB +\S+\[:, 4:256\]", result.summary)
    assert abs(float(shown[1]) - on_scores) < 1


@pytest.mark.parametrize("name", ["alpha", "zeta"])
def test_a_scalar_input(name, command, tmp_path):
    net = Net()
    nets = net.finish(net.mlp(net.op("Mul", "x", name)))
    batch = {"x": net.normal(256, 256), name: np.array(0.5, np.float32)}
    result = quantscope.calibrate(*nets, [batch])
    assert "on 64 held-out samples" in result.summary
    assert sqnr(nets, result, {**batch, "x": net.normal(64, 256)}) > 33
    np.savez(tmp_path / "data.npz", **batch)
    assert "256 samples" in command(*save(nets, tmp_path), "--data=data.npz")


@pytest.mark.parametrize("lengths", ["lengths", "counts"])
def test_lists_of_ids(lengths, command, tmp_path):
    net = Net()
    table = net.constant(net.normal(500, 256))
    nets = net.finish(net.mlp(net.op("SparseLengthsSum", table, "ids", lengths)))
    batches = [
        {"ids": net.random.integers(0, 500, 1280), lengths: np.full(64, 20, np.int32)}
        for _ in range(5)
    ]
    result = quantscope.calibrate(*nets, batches[:4])
    assert "on 64 held-out samples" in result.summary
    assert sqnr(nets, result, batches[4]) > 33
    np.savez(tmp_path / "data.npz", **batches[0])
    assert ", 64 samples" in command(*save(nets, tmp_path), "--data=data.npz")


@pytest.mark.parametrize("size", [8, 24])
def test_a_net_built_for_one_batch_size(size, command, tmp_path):
    net = Net()
    flags = save(
        net.finish(net.mlp(net.op("Reshape", "x", outputs=2, shape=[size, 256]))), tmp_path
    )
    np.save(tmp_path / "x.npy", net.normal(100, 256))
    for more in ([], [f"--batch_size={size}"]):
        output = command(*flags, "--data=x.npy", *more)
        assert ", 96 samples" in output
        assert (
            f"4 samples were left out, because the net takes only whole batches of {size}" in output
        )


def test_a_net_that_mixes_its_batch_is_not_split(command, tmp_path):
    net = Net()
    centred = net.op("Sub", "x", net.op("Scale", net.op("ReduceMean", "x", axes=[0]), scale=0.5))
    nets = net.finish(net.mlp(centred))
    result = quantscope.calibrate(*nets, [net.normal(64, 256) + 4 for _ in range(4)])
    assert "on 64 held-out samples" in result.summary
    assert abs(sqnr(nets, result, net.normal(64, 256) + 4) - result.sqnr_db) < 1
    np.save(tmp_path / "x.npy", net.normal(20, 256))
    assert "one at a time" in command.run(*save(nets, tmp_path), "--data=x.npy").stderr


@pytest.mark.parametrize("sign", [1, -1])
def test_spare_levels_go_to_the_sign_that_has_values(sign):
    for seed in range(50):
        histogram = quantscope.Histogram()
        histogram.add(sign * np.random.default_rng(seed).uniform(0.1, 1, 200).astype(np.float32))
        assert histogram.choose("l2").zero_point == (0 if sign > 0 else 255)


def test_a_pool_that_rounds_up_floods_no_log(capfd):
    net = Net()
    features = net.conv("x", net.normal(32, 32, 3, 3) / 17)
    nets = net.finish(net.op("MaxPool", features, kernel=3, stride=2, legacy_pad=3))
    quantscope.calibrate(*nets, [net.normal(4, 32, 8, 8) for _ in range(16)])
    assert capfd.readouterr().err.count("\n") <= 1


@pytest.mark.parametrize("factor", [255, 1 / 255])
def test_histograms_of_other_data(factor, tmp_path):
    net = Net()
    nets = net.finish(net.mlp("x"))
    quantscope.calibrate(*nets, [factor * net.normal(256, 256)], tmp_path, int8=False)
    dump = tmp_path / "histograms.json"
    result = quantscope.calibrate(*nets, [net.normal(256, 256)], histograms=dump)
    assert "disagree, first at 'x'" in result.summary
    assert sqnr(nets, result, net.normal(256, 256)) > 24
    alike = quantscope.calibrate(*nets, [factor * net.normal(64, 256)], histograms=dump)
    assert "disagree" not in alike.summary


def test_an_unused_output_of_a_split():
    net = Net()
    halves = net.op("Split", net.fc("x", net.normal(512, 256) / 16), outputs=2, axis=1)
    nets = net.finish(net.fc(halves))
    result = quantscope.calibrate(*nets, [net.normal(256, 256)])
    assert sqnr(nets, result, net.normal(64, 256)) > 32


def size(nets):
    return sum(net.ByteSize() for net in nets)


def test_float_layers_and_tables_store_int8():
    net = Net()
    rows = net.op("Gather", net.constant(net.normal(4000, 64)), "x")
    thin = net.op("Reshape", net.fc(rows, net.normal(288, 64) / 8), outputs=2, shape=[0, 32, 3, 3])
    nets = net.finish(net.conv(thin, net.normal(32, 1, 7, 7) / 3, group=32))
    result = quantscope.calibrate(*nets, [net.random.integers(0, 4000, 1) for _ in range(256)])
    assert size((result.init_net, result.predict_net)) < 0.26 * size(nets)
    assert sqnr(nets, result, np.arange(500)) > 33


@pytest.mark.parametrize("uses", [2, 12])
def test_shared_weights_do_not_make_the_net_grow(uses):
    net = Net()
    weight, bias, y = net.constant(net.normal(256, 256) / 16), net.constant(np.zeros(256)), "x"
    for _ in range(uses):
        y = net.op("Tanh", net.op("FC", y, weight, bias))
    nets = net.finish(y)
    result = quantscope.calibrate(*nets, [net.normal(256, 256)])
    assert int8_layers(result) >= 0.75 * uses
    assert size((result.init_net, result.predict_net)) < 0.5 * size(nets)
    assert sqnr(nets, result, net.normal(64, 256)) > 24


def test_min_sqnr_trades_layers_for_accuracy():
    net = Net()
    nets, data = net.finish(net.mlp("x", 6)), [net.normal(256, 256)]
    results = {db: quantscope.calibrate(*nets, data, min_sqnr=db) for db in (10, 35, 90)}
    assert int8_layers(results[10]) == 6 > int8_layers(results[35]) > int8_layers(results[90]) == 0
    for wanted, result in results.items():
        assert result.sqnr_db >= wanted
        assert sqnr(nets, result, net.normal(256, 256)) > wanted - 1


@pytest.mark.unsanitized
def test_ctrl_c_stops_a_conversion(tmp_path):
    net = Net()
    y = "x"
    for _ in range(60):
        y = net.op("Relu", net.conv(y, net.normal(64, 64, 3, 3) / 17))
    save(net.finish(y), tmp_path)
    program = """import numpy as np, quantscope
def batches():
    yield from np.random.default_rng(0).standard_normal((8, 4, 64, 64, 64), np.float32)
    print(flush=True)
quantscope.calibrate("init_net", "predict_net", batches(), "out")"""
    with subprocess.Popen(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        while not (tmp_path / "out" / "qparams.txt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate()[1]
    assert not (tmp_path / "out" / "int8_init_net.pb").exists()
