import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import quantscope
from caffe2.proto import caffe2_pb2
from caffe2.python import core, utils, workspace
from quantscope import dnnlowp

X = np.array([[-1, 2], [3, -4]], np.float32)


@pytest.fixture(autouse=True)
def fresh_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", X)
    yield
    dnnlowp.ClearNetObservers()
    workspace.ResetWorkspace()


@pytest.fixture
def net():
    net = core.Net("net")
    net.Relu(net.Negative("x", "y"), "y")
    return net


def int8_sum():
    ops = [("Quantize", ["x"], "xq"), ("Sum", ["xq", "xq"], "y")]
    return caffe2_pb2.NetDef(
        name="int8", op=[core.CreateOperator(*op, engine="DNNLOWP") for op in ops]
    )


def python(code, **variables):
    environment = {**os.environ, **variables}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def test_observe_an_existing_net(net):
    workspace.CreateNet(net)
    blobs = workspace.Blobs()
    with quantscope.observe(net, "seen.json", channel_axis=-1) as seen:
        workspace.RunNet(net, 3)
    workspace.RunNet(net)
    assert workspace.Blobs() == blobs
    assert (seen["x"].count, seen["y"].min) == (12, 0)
    first_write = quantscope.read_dump("seen.json").tensor("y", write=1)
    assert [channel.min for channel in first_write.channels] == [-3, -2]


def test_observe_covers_nets_created_in_the_block_and_starts_afresh(net):
    for runs in (2, 1):
        with quantscope.observe(net, "seen.json", include="y") as seen:
            for _ in range(runs):
                workspace.RunNetOnce(net)
        workspace.RunNetOnce(net)
        assert seen.snapshot().runs == quantscope.read_dump("seen.json").runs == runs


def test_observe_raises_for_bad_names_and_a_failed_final_dump(net):
    with pytest.raises(quantscope.Error, match="matches no tensor"):
        quantscope.observe(net, include="typo")
    with pytest.raises(RuntimeError, match="Can't find net typo"):
        quantscope.observe("typo")
    with (
        pytest.raises(quantscope.Error, match="cannot write"),
        quantscope.observe(net, "x") as seen,
    ):
        workspace.RunNetOnce(net)
        Path("x").unlink()
        workspace.CreateNet(net)
        workspace.RunNet(net)
        Path("x").mkdir()
    seen.dump("elsewhere")
    assert quantscope.read_dump("elsewhere")["y"].max == 4


def test_hooks_last_until_cleared_and_leave_no_stray_file(net):
    dnnlowp.ObserveMinMaxOfOutput("ranges", delimiter="\t")
    dnnlowp.ObserveHistogramOfOutput("x.hist", 2, op_filter="Relu")
    workspace.CreateNet(net)
    dnnlowp.ClearNetObservers()
    workspace.RunOperatorOnce(core.CreateOperator("Abs", "x", "z"))
    workspace.RunNetOnce(caffe2_pb2.NetDef(op=[core.CreateOperator("Abs", "x", "z")]))
    workspace.RunNet(net, 2)
    workspace.ResetWorkspace()
    assert sorted(map(str, Path().iterdir())) == ["ranges", "x.hist", "x_1.hist"]
    assert Path("ranges").read_text() == "0\tNegative\t0\ty\t-3\t4\n1\tRelu\t0\ty\t0\t4\n"
    assert Path("x.hist").read_text().startswith("0 Negative 0 y -3 4 2048 2 0 ")


def test_observers_of_one_net(net):
    workspace.CreateNet(net)
    histograms = dnnlowp.AddHistogramObserver(net.Name(), "x.hist")
    columns = dnnlowp.AddOutputColumnMaxHistogramObserver(net.Name(), "x.col", ["y"], bin_nums=1)
    workspace.RunNet(net)
    dnnlowp.DumpHistogramFile(histograms)
    dnnlowp.DumpOutputColumnMaxHistogramFile(columns)
    assert quantscope.read_dump("x.hist")["y"].count == 4
    assert Path("x.col").read_text().splitlines()[:2] == ["0 0 y 0 3 3 1 1", "0 0 y 1 4 4 1 1"]
    with pytest.raises(TypeError):
        dnnlowp.DumpHistogramFile(None)


def test_three_ways_to_register():
    float_net = caffe2_pb2.NetDef(name="f", op=[core.CreateOperator("Sum", ["x", "x"], "y")])
    with quantscope.observe(float_net, "x.json"):
        workspace.RunNetOnce(float_net)
    expected = np.float32(14 / 255), 146

    def parameters_after_a_run():
        workspace.RunNet("int8")
        y = workspace.FetchInt8Blob("y")
        return y.scale, y.zero_point

    annotated = dnnlowp.AddScaleZeroOffsetArgumentsWithHistogram(
        int8_sum().SerializeToString(), "x.json"
    )
    arguments = utils.ArgsToDict(caffe2_pb2.NetDef.FromString(annotated).op[1].arg)
    assert (arguments["Y_scale"], arguments["Y_zero_point"]) == expected

    workspace.CreateNet(int8_sum())
    dnnlowp.AddRegisterQuantizationParamsWithHistogramObserver("int8", "x.json", False, "qparams")
    assert parameters_after_a_run() == expected
    assert Path("qparams").read_text().endswith(" 146 8\n")
    with pytest.raises(RuntimeError, match="already run"):
        dnnlowp.AddRegisterQuantizationParamsWithHistogramObserver("int8", "x.json")

    workspace.FeedBlob("x", X / 2)
    dnnlowp.RegisterQuantizationParamsWithHistogram("x.json")
    workspace.CreateNet(int8_sum(), overwrite=True)
    assert parameters_after_a_run() == expected


def test_choosers(capfd):
    assert dnnlowp.ChooseQuantizationParams("x") == (np.float32(7 / 255), 146)
    assert dnnlowp.ChooseQuantizationParams("missing") == (1.0, 0)
    assert "Can't find blob missing" in capfd.readouterr().err

    sparse = dnnlowp.ChooseStaticQuantizationParams(-1, 2.54, [1, 1])
    assert (sparse.zero_point, sparse.precision) == (128, 8)
    assert (sparse.min, sparse.max) == pytest.approx((-2.56, 2.54))
    for scheme in ("p99", "P99_QUANTIZATION"):
        covering = dnnlowp.ChooseStaticQuantizationParams(0, 10, [100] * 10, False, 4, scheme, 0.8)
        assert covering.max == pytest.approx(8, rel=0.01)


def test_flags_reach_the_chooser():
    result = python("""
import numpy as np
from caffe2.python import workspace
from quantscope import dnnlowp
workspace.GlobalInit(["caffe2", "--caffe2_dnnlowp_weight_quantization_precision=4",
    "--caffe2_dnnlowp_preserve_weight_sparsity=1", "--caffe2_dnnlowp_force_scale_power_of_two=1"])
workspace.FeedBlob("w", np.float32([-1, 3]))
print(dnnlowp.ChooseQuantizationParams("w"))
""")
    assert result.stdout == "(0.5, 8)\n"


PROGRAM = """
import numpy as np, resource
from caffe2.python import core, workspace
net = core.Net("net")
net.Relu(net.Negative("x", "y"), "z")
workspace.FeedBlob("x", np.linspace(-1, 2, 64, dtype=np.float32))
workspace.CreateNet(net)
for _ in range(2):
    workspace.RunNet(net, {runs} // 2)
    print(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() // 1024)
"""


def preloaded(runs, **variables):
    library = Path(quantscope.__file__).parent / "lib" / "libquantscope.so"
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    variables = {f"QUANTSCOPE_{name}": value for name, value in variables.items()}
    return python(PROGRAM.format(runs=runs), LD_PRELOAD=preload, **variables)


def test_preloading_observes_an_unmodified_program():
    preloaded(4, DUMP="p%p.txt", EXCLUDE="x,y", EVERY_NTH_RUN="2", NBINS="1")
    (dump,) = Path().iterdir()
    assert dump.stem[1:].isdigit()
    assert dump.read_text() == "1 Relu 0 z 0 1 1 128\n"


def test_attaching_over_and_over_while_another_thread_runs_the_net(net):
    workspace.CreateNet(net)
    done = threading.Event()

    def serve():
        while not done.is_set():
            workspace.RunNet(net, 100)

    server = threading.Thread(target=serve)
    server.start()
    try:
        for _ in range(2000):
            with quantscope.observe(net) as seen:
                pass
            dump = seen.snapshot()
            assert {tensor.histogram.count for tensor in dump.tensors} == {dump.runs * X.size}
    finally:
        done.set()
        server.join()


def test_two_predictors_of_one_name_with_different_weights():
    predict = core.Net("model")
    predict.FC(["input", "w", "b"], "y")
    predict.Proto().external_output.append("y")

    def predictor(weight):
        init = core.Net("init")
        init.ConstantFill([], "w", shape=[1, 2], value=weight)
        init.ConstantFill([], "b", shape=[1], value=0.0)
        return workspace.Predictor(init.Proto(), predict.Proto())

    with quantscope.observe(predict) as seen:
        for each in [predictor(1.0), predictor(5.0), predictor(1.0)]:
            each.run({"input": X})
    assert [(dump.runs, dump["y"].max) for dump in seen.snapshots()] == [(2, 1), (1, 5)]


def test_a_healthy_net_raises_no_warning(capfd):
    net = core.Net("healthy")
    joined, _ = net.Concat(["x", "x"], ["joined", "sizes"])
    row, _ = net.Reshape(joined, ["row", "old_shape"], shape=[1, -1])
    net.Dropout(row, ["y", "mask"], is_test=1)
    net.Gather([net.Shape("y"), net.ConstantFill([], shape=[1], value=0, dtype=2)], "rows")
    with quantscope.observe(net, "x.json", channel_axis=1):
        workspace.RunNetOnce(net)
    assert "quantscope" not in capfd.readouterr().err
    assert quantscope.read_dump("x.json").warnings == []


def test_a_registration_that_wrote_no_qparams_is_an_error(net):
    Path("other.minmax").write_text("0 Conv 0 z 0 1\n")
    dnnlowp.RegisterQuantizationParams("other.minmax", False, "qparams")
    workspace.RunNetOnce(net)
    with pytest.raises(quantscope.Error, match="fitted no net"):
        dnnlowp.ClearNetObservers()


def test_bad_variables_do_not_stop_the_program():
    assert "DUMP_FREQ is 'often'" in preloaded(2, DUMP="x", DUMP_FREQ="often").stderr


@pytest.mark.unsanitized
def test_memory_is_flat_over_many_runs():
    halfway, end = map(int, preloaded(100_000, DUMP="x.json", DUMP_FREQ="10000").stdout.split())
    assert end - halfway < 4096  # KB.
    assert quantscope.read_dump("x.json").runs == 100_000
