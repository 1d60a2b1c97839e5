"""Calibrates the example, serves it traffic, and asks whether its ranges still fit."""

import json

import numpy as np
import pytest
import quantscope
from caffe2.proto import caffe2_pb2
from caffe2.python import workspace


@pytest.fixture(scope="module")
def traffic(example):
    return np.load(example / "evaluation.npz")["image"]


@pytest.fixture(scope="module")
def calibrated(example, tmp_path_factory):
    """A folder for each target."""
    folder = tmp_path_factory.mktemp("calibrated")
    nets = example / "init_net.pb", example / "predict_net.pb"
    batches = np.split(np.load(example / "calibration.npz")["image"][:128], 2)
    for target in ("caffe2", "onnx"):
        quantscope.calibrate(*nets, batches, folder / target, target=target)
    return folder


def serve(folder, prefix, batches, path=None, **options):
    workspace.ResetWorkspace()
    workspace.RunNetOnce((folder / f"{prefix}init_net.pb").read_bytes())
    net = caffe2_pb2.NetDef.FromString((folder / f"{prefix}predict_net.pb").read_bytes())
    workspace.FeedBlob("image", batches[0])
    workspace.CreateNet(net)
    with quantscope.observe(net.name, path, **options) as seen:
        for batch in batches:
            workspace.FeedBlob("image", batch)
            workspace.RunNet(net.name)
    return seen.snapshot()


@pytest.fixture(params=["float", "caffe2", "onnx"])
def judge(request, example, calibrated):
    """From images to the drift of one kind of net."""

    def judged(images):
        folder = calibrated / request.param.replace("float", "caffe2")
        if request.param == "onnx":
            dump = quantscope.calibrate_onnx(folder / "int8.onnx", [images], int8=False).histograms
        else:
            dump = serve(
                *((example, "") if request.param == "float" else (folder, "int8_")), [images]
            )
        return quantscope.drift(folder, dump)

    return judged


def test_healthy_traffic_fits(judge, traffic):
    for start in range(0, 192, 32):
        drift = judge(traffic[start : start + 32])
        assert drift.fits and drift.cause is None and not drift.warnings, str(drift)
    ranged = [tensor for tensor in drift.tensors if tensor.params]
    assert len(ranged) > 3
    for tensor in ranged:
        assert tensor.now.levels == pytest.approx(tensor.calibrated.levels, rel=0.3)
        assert tensor.now.sqnr_db == pytest.approx(tensor.calibrated.sqnr_db, abs=6)


@pytest.mark.parametrize(
    ("scale", "offset", "change"),
    [(2, 0, "grew"), (0.2, 0, "shrank"), (1, -0.3, "shifted"), (1, 0.3, "shifted")],
)
def test_a_changed_input_is_named(judge, traffic, scale, offset, change):
    drift = judge(traffic[:32] * np.float32(scale) + np.float32(offset))
    assert (drift.fits, drift.cause.blob, drift.cause.change) == (False, "image", change)


def test_a_new_nan_is_named(judge, traffic):
    images = traffic[:32].copy()
    images[3, 4, 5] = np.nan
    drift = judge(images)
    assert (drift.cause.blob, drift.cause.now.nan_count) == ("image", 1)


def test_the_record_and_the_dump_agree_with_the_running_int8_net(calibrated, traffic, capfd):
    folder = calibrated / "caffe2"
    dump = serve(folder, "int8_", [2 * traffic[:32]])
    assert "quantscope: warning" not in capfd.readouterr().err
    recorded = json.loads((folder / "int8_params.json").read_text())["tensors"]
    drift = quantscope.drift(folder, dump)
    pairs = [(tensor, found) for tensor, found in zip(dump.tensors, drift.tensors) if tensor.params]
    assert len(pairs) > 3
    for tensor, found in pairs:
        levels, scale, zero_point = workspace.FetchInt8Blob(tensor.blob)
        assert tensor.params == quantscope.QuantParams(scale, zero_point)
        entry = next(entry for entry in recorded if tensor.blob.startswith(entry["stem"]))
        assert entry["params"] == {"scale": scale, "zero_point": zero_point}
        at_ends = (levels == 255) | (levels == 0) & (zero_point > 0)
        assert found.now.clipped_share == pytest.approx(at_ends.mean())


def test_the_first_tensor_to_move_is_named(calibrated, example, traffic):
    serve(example, "", [traffic[:32]])
    net = caffe2_pb2.NetDef.FromString((example / "predict_net.pb").read_bytes())
    weights = next(op.input[1] for op in net.op if op.output[0] == "conv2")
    workspace.FeedBlob(weights, 4 * workspace.FetchBlob(weights))
    with quantscope.observe(net.name) as seen:
        workspace.RunNet(net.name)
    for baseline in (calibrated / "caffe2", calibrated / "caffe2" / "histograms.json"):
        cause = quantscope.drift(baseline, seen.snapshot()).cause
        assert (cause.blob, cause.change) == ("conv2", "grew")


def test_the_command_joins_small_periods_and_sets_its_exit_status(
    command, calibrated, traffic, tmp_path
):
    folder = calibrated / "caffe2"
    batches = np.split(traffic[:200], 25)
    serve(folder, "int8_", batches, tmp_path / "good.json", dump_freq=1)
    serve(
        folder,
        "int8_",
        batches[:12] + [3 * x for x in batches[12:]],
        tmp_path / "bad.json",
        dump_freq=1,
    )
    assert "fit in all 6 windows" in command("drift", folder, *sorted(tmp_path.glob("good_*")))
    assert "fit in all 7 windows" in command("drift", folder, *sorted(tmp_path.glob("good*")))
    assert "may be chance" in command.run("drift", folder, "good_1.json").stdout
    result = command.run("drift", folder, *sorted(file.name for file in tmp_path.glob("bad_*")))
    assert result.returncode == 3
    assert "the input image, which grew" in result.stdout
    assert "3 of 6 windows do not fit. The first is bad_13.json to bad_16.json" in result.stdout


def test_what_cannot_be_judged_is_an_error(command, calibrated, example, traffic, tmp_path):
    folder = calibrated / "caffe2"
    serve(folder, "int8_", [traffic[:32]], tmp_path / "int8.json")
    serve(example, "", [traffic[:32]], tmp_path / "ranges.json", statistic="min_max")
    serve(example, "", [traffic[:0]], tmp_path / "idle.json")
    quantscope.Dump({"y": quantscope.Histogram()}).write(tmp_path / "other.json")
    nets = example / "init_net.pb", example / "predict_net.pb"
    quantscope.calibrate(*nets, [2 * traffic[:64]], tmp_path / "later")
    for arguments, message in (
        ((folder,), "at least one dump"),
        ((".", "int8.json"), "not the output folder"),
        ((folder, "other.json"), "other.json is a dump of another net"),
        ((folder, "ranges.json"), "only minima and maxima"),
        ((folder, "idle.json"), "holds no values"),
        ((folder / "histograms.json", "int8.json"), "give that calibration's folder"),
        (("later", "int8.json"), "other parameters than this calibration"),
        ((folder, "int8.json", "--output=int8.json"), "would overwrite"),
    ):
        assert message in command.error("drift", *arguments)


def test_cdf_and_error_follow_the_raw_values():
    values = np.random.default_rng(0).standard_normal(200_000, np.float32)
    histogram = quantscope.Histogram()
    histogram.add(values)
    params = quantscope.QuantParams(0.02, 100)
    rounded = np.clip(np.round(values / 0.02), -100, 155) * 0.02
    error = histogram.error(params)
    assert histogram.cdf(0.5) == pytest.approx(np.mean(values <= 0.5), abs=1e-4)
    assert error.mean_squared_error == pytest.approx(np.mean((rounded - values) ** 2), rel=0.01)
    assert error.clipped_share == pytest.approx(np.mean(abs(rounded - values) > 0.0101), rel=0.01)
