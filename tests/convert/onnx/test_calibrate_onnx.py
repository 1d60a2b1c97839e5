"""ONNX in and int8 ONNX out. None of this needs Caffe2."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import quantscope
from models import Builder, kernels, session, sqnr
from onnx import TensorProto, helper, numpy_helper


def residual_net(opset=17, batch="n"):
    net = Builder(opset)
    y = net.op("Relu", net.conv(net.input("x", batch, 32, "h", "w"), 32))
    y = net.op("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4)
    moments = 1 + net.normal(64) / 5, net.normal(64) / 5, net.normal(64) / 5, np.ones(64)
    branch = net.op("Relu", net.op("BatchNormalization", net.conv(y), *moments))
    y = net.op("Relu", net.op("Add", y, net.conv(branch)))
    y = net.op("Flatten", net.op("GlobalAveragePool", net.conv(y, rows=256)))
    y = net.op("Gemm", y, net.normal(256, 256) / 16, net.normal(1, 256), alpha=0.5, transB=1)
    return net, net.finish(y, batch, 256)


def transformer(opset):
    """Two blocks with outlier channels, as trained ones have."""
    net = Builder(opset)
    ids = net.input("ids", "n", "tokens", kind=TensorProto.INT64)
    y = net.op("Gather", net.normal(1000, 256), ids)
    gains = np.where(np.arange(256) % 50 == 0, 30, 1).astype(np.float32)

    def read(x, rows=256):
        return net.op("MatMul", x, net.normal(256, rows) / 16 / gains[:, None])

    for _ in range(2):
        x = net.layer_norm(y, gains, gains * net.normal(256))
        scores = net.op("MatMul", read(x), net.op("Transpose", read(x), perm=[0, 2, 1]))
        attention = net.op("Softmax", net.op("Div", scores, 32.0), axis=-1)
        y = net.op("Add", y, net.linear(net.op("MatMul", attention, read(x))))
        x = read(net.layer_norm(y, gains, gains * net.normal(256)), 1024)
        x = net.op("Mul", x, net.op("Add", net.op("Erf", net.op("Div", x, 2**0.5)), 1.0))
        y = net.op("Add", y, net.linear(x, 1024))
    return net, net.finish(y, "n", "tokens", 256)


def images(net, count=8):
    return [net.normal(8, 32, 12, 12) for _ in range(count)]


@pytest.mark.parametrize("opset", [7, 11, 13, 17])
def test_a_convolutional_net_becomes_fused_integer_kernels(opset):
    net, model = residual_net(opset)
    model.doc_string = "What it is."
    helper.set_model_props(model, {"labels": "a,b"})
    result = quantscope.calibrate_onnx(model, images(net), min_sqnr=0)
    converted = onnx.load_from_string(result.model)
    onnx.checker.check_model(converted, full_check=True)
    for part in ("doc_string", "metadata_props"):
        assert getattr(converted, part) == getattr(model, part)
    assert converted.graph.input == model.graph.input
    assert converted.graph.output == model.graph.output
    assert {node.domain for node in converted.graph.node} == {""}

    fused = kernels(result.model)
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["QGemm"]) == (4, 1, 1)
    assert len(result.model) < 0.3 * model.ByteSize()
    fresh = sqnr(model, result.model, net.normal(32, 32, 12, 12))
    assert fresh > 35
    assert abs(fresh - result.sqnr_db) < 3
    assert sqnr(model, result.model, net.normal(3, 32, 9, 17)) > 30


@pytest.mark.parametrize("opset", [11, 17])
def test_a_transformer_on_sentences_of_different_lengths(opset):
    net, model = transformer(opset)
    batches = [net.random.integers(0, 1000, (8, length)) for length in range(20, 36)]
    result = quantscope.calibrate_onnx(model.SerializeToString(), batches, min_sqnr=0)
    onnx.checker.check_model(onnx.load_from_string(result.model), full_check=True)
    fused = kernels(result.model)
    assert fused["MatMulIntegerToFloat"] >= 12
    assert fused["LayerNormalization"] + fused["SkipLayerNormalization"] == 4
    assert fused["QLinearAdd"] + fused["QLinearSoftmax"] + fused["DequantizeLinear"] == 0
    assert len(result.model) < 0.3 * model.ByteSize()
    assert sqnr(model, result.model, {"ids": net.random.integers(0, 1000, (4, 50))}) > 32


def test_histograms_are_those_of_the_models_own_tensors():
    net, model = residual_net()
    batches = images(net, 3)
    dump = quantscope.calibrate_onnx(model, batches, int8=False).histograms
    names = [node.output[0] for node in model.graph.node]
    assert [tensor.blob for tensor in dump.tensors] == ["x", *names]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    runs = [session(model).run(names, {"x": batch}) for batch in batches]
    for name, values in zip(names, map(np.concatenate, zip(*runs))):
        assert dump[name].count == values.size
        np.testing.assert_allclose(
            [dump[name].min, dump[name].max], [values.min(), values.max()], 1e-4, 1e-5
        )


def test_the_command_shards_and_saved_dumps_agree_on_any_number_of_cores(command, tmp_path):
    net, model = residual_net()
    onnx.save(model, str(tmp_path / "float.onnx"))
    np.save(tmp_path / "x.npy", np.concatenate(batches := images(net)))
    calibrate = ["calibrate", "--model=float.onnx", "--data=x.npy", "--batch_size=8"]
    assert "Output SQNR" in command(*calibrate, "--output_dir=.")
    whole = {name: (tmp_path / name).read_bytes() for name in ("histograms.json", "int8.onnx")}
    assert quantscope.calibrate_onnx(tmp_path / "float.onnx", batches).model == whole["int8.onnx"]
    assert command("qparams", "histograms.json") == (tmp_path / "qparams.txt").read_text()

    for shard in range(3):
        command(*calibrate, f"--shard={shard}/3", "--output_dir=shards")
    command("merge", *(tmp_path / "shards").glob("*.json"), "--output=merged.json")
    assert (tmp_path / "merged.json").read_bytes() == whole["histograms.json"]
    for threads in "13":
        environment = {**os.environ, "OMP_NUM_THREADS": threads}
        command(*calibrate, "--histograms=merged.json", "--output_dir=again", env=environment)
        assert (tmp_path / "again" / "int8.onnx").read_bytes() == whole["int8.onnx"]
    command(*calibrate, "--histograms=histograms.txt", "--output_dir=.", "--noint8")
    assert (tmp_path / "histograms.json").read_bytes() == whole["histograms.json"]
    assert (tmp_path / "float.onnx").exists()
    assert not (tmp_path / "int8.onnx").exists()


@pytest.mark.unsanitized
def test_nothing_saturates_without_vnni(tmp_path):
    """Weights of one sign and inputs at the top of their range are the worst case."""
    hider = Path(shutil.which("quantscope")).parents[1] / "lib" / "libhide_avx512.so"
    if not hider.exists():
        pytest.skip("this copy was built without its tests")
    net = Builder()
    y = net.op("Conv", net.input("x", "n", 3, 16, 16), abs(net.normal(64, 3, 7, 7)) / 100)
    y = net.op("Conv", y, abs(net.normal(64, 1, 3, 3)), group=64)
    y = net.op(
        "Conv", net.op("Conv", y, abs(net.normal(64, 64, 3, 3))), abs(net.normal(64, 64, 1, 1))
    )
    y = net.op("MatMul", net.op("Reshape", y, [0, 9, 256]), abs(net.normal(256, 256)))
    model = net.finish(y, "n", 9, 256)
    data = np.minimum(net.normal(64, 3, 16, 16) + 3, 1)
    onnx.save(model, str(tmp_path / "float.onnx"))
    np.save(tmp_path / "x.npy", data)
    program = """import numpy, models
files = [open(name, "rb").read() for name in ("float.onnx", "int8.onnx")]
print(models.sqnr(*files, numpy.load("x.npy")))"""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = {**os.environ, "LD_PRELOAD": str(hider), "PYTHONPATH": path}
    figures = []
    for vnni_only in (False, True):
        quantscope.calibrate_onnx(model, [data], tmp_path, min_sqnr=-50, vnni_only=vnni_only)
        done = subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True
        )
        if done.returncode == 77:
            pytest.skip("AVX-512 cannot be hidden here")
        figures.append(float(done.stdout))
    assert figures[0] > 45 > figures[1]


def test_symmetric_is_signed_with_zero_point_0():
    net, model = residual_net()
    result = quantscope.calibrate_onnx(model, images(net), symmetric=True)
    graph = onnx.load_from_string(result.model).graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zero_points = [weights[node.input[2]] for node in graph.node if "uantizeLinear" in node.op_type]
    assert len(zero_points) > 10
    assert all(zero.dtype.kind == "i" and not zero.any() for zero in zero_points)
    assert sqnr(model, result.model, net.normal(16, 32, 12, 12)) > 30


def test_a_float_layer_between_int8_ones_keeps_its_weights():
    net = Builder()
    y = net.conv(net.conv(net.conv(net.input("x", "n", 32, 12, 12), 32), kernel=1))
    model = net.finish(y, "n", 64, 12, 12)
    result = quantscope.calibrate_onnx(model, images(net), float_layers="/Conv_t1")
    fused = kernels(result.model)
    assert (fused["QLinearConv"], fused["Conv"]) == (2, 1)


def test_channels_last_with_same_padding():
    net = Builder()
    y = net.op("Transpose", net.input("x", "n", "h", "w", 32), perm=[0, 3, 1, 2])
    y = net.op("Clip", net.conv(y, 32, auto_pad="SAME_UPPER", strides=[2, 2]), 0.0, 6.0)
    y = net.op("Transpose", net.conv(y, kernel=4, auto_pad="SAME_LOWER"), perm=[0, 2, 3, 1])
    model = net.finish(net.linear(y, 64), "n", None, None, 256)
    result = quantscope.calibrate_onnx(model, [net.normal(32, 16, 16, 32)])
    assert kernels(result.model)["QLinearConv"] == 2
    assert sqnr(model, result.model, net.normal(2, 9, 14, 32)) > 30


def test_subgraphs_sequences_and_other_domains_stay_as_they_are():
    net = Builder()
    y = net.op("Identity", net.linear(net.input("x", "n", 256)))
    flag = net.input("flag", kind=TensorProto.BOOL)

    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(kind, [y], [kind])], kind, [], [result])

    y = net.op("If", flag, then_branch=branch("Tanh"), else_branch=branch("Neg"))
    y = net.op("SequenceAt", net.op("SequenceConstruct", "x", y), 1)
    y = net.op("Mul", net.op("Gelu", y, domain="com.microsoft"), net.input("gain"))
    model = net.finish(net.linear(y), "n", 256, domains=["com.microsoft"])
    model.graph.node.reverse()  # ONNX Runtime takes nodes in any order.

    def draw(flag):
        return {"x": net.normal(64, 256), "flag": np.array(flag), "gain": np.array(2, np.float32)}

    result = quantscope.calibrate_onnx(
        model, [draw(index % 2 == 0) for index in range(8)], min_sqnr=0
    )
    assert kernels(result.model)["QuantizeLinear"] == 2
    assert min(sqnr(model, result.model, draw(flag)) for flag in (False, True)) > 28


def test_a_fixed_batch_and_external_data(command, tmp_path):
    net, model = residual_net(batch=8)
    (tmp_path / "model").mkdir()
    reference = model.SerializeToString()
    onnx.save(model, str(tmp_path / "model/m.onnx"), save_as_external_data=True, location="m.data")
    np.save(tmp_path / "x.npy", net.normal(100, 32, 12, 12))
    calibrate = ["calibrate", "--model=model/m.onnx", "--data=x.npy", "--output_dir=out"]
    assert "4 samples were left out" in command(*calibrate)
    assert sqnr(reference, (tmp_path / "out/int8.onnx").read_bytes(), images(net)[0]) > 33
    (tmp_path / "model/m.data").unlink()
    assert "m.data" in command.error(*calibrate)


def test_bad_input_gets_one_line(command, tmp_path):
    net, model = residual_net()
    np.save(tmp_path / "x.npy", net.normal(16, 32, 12, 12))
    np.save(tmp_path / "narrow.npy", net.normal(16, 3, 12, 12))
    half = Builder()
    product = half.op(
        "MatMul", half.input("x", "n", 8, kind=TensorProto.FLOAT16), np.ones((8, 8), np.float16)
    )
    files = {
        "good": model.SerializeToString(),
        "cut": model.SerializeToString()[:5000],
        "half": half.finish(half.op("Cast", product, to=1), "n", 8).SerializeToString(),
        "int8": quantscope.calibrate_onnx(model, images(net)).model,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for flags, message in {
        "--model=cut": "cut is not an ONNX model",
        "--model=half": "half computes in float16",
        "--model=int8": "int8 is already quantized",
        "--data=narrow.npy": "the model takes float32 [any, 32, any, any]",
        "--init_net=good": "either --model",
        "--target=caffe2": "only onnx",
        "--min_sqnr=nan": "min_sqnr",
    }.items():
        assert message in command.error(
            "calibrate", "--model=good", "--data=x.npy", "--output_dir=out", flags
        )


def test_one_number_for_each_sample_and_a_last_batch_of_one():
    net = Builder()
    y = net.op("Squeeze", net.op("GlobalAveragePool", net.conv(net.input("x", "n", 32, 8, 8), 32)))
    model = net.finish(net.op("Reshape", net.linear(y, 64, 1), [-1]), "n")
    batches = [net.normal(size, 32, 8, 8) for size in [16] * 16 + [1]]
    result = quantscope.calibrate_onnx(model, batches)
    assert abs(sqnr(model, result.model, net.normal(256, 32, 8, 8)) - result.sqnr_db) < 3


@pytest.mark.parametrize(("rows", "gathers"), [(1024, 1), (16384, 2)])
def test_only_a_large_table_stays_int8_once_loaded(rows, gathers):
    net = Builder()
    table = net.normal(rows, 256) * np.exp(net.normal(rows, 1) / 4)
    embedded = net.op("Gather", table, net.input("x", "n", "t", kind=onnx.TensorProto.INT64))
    model = net.finish(net.op("Tanh", embedded), "n", "t", 256)
    result = quantscope.calibrate_onnx(model, net.random.integers(0, rows, (8, 16, 8)))
    assert len(result.model) < 0.3 * model.ByteSize()
    assert kernels(result.model)["Gather"] == gathers
    assert sqnr(model, result.model, net.random.integers(-rows, rows, (3, 50))) > 38
