"""ONNX import, against NumPy and PyTorch's functional operators."""

import numpy as np
import pytest
import quantscope
import torch
import torch.nn.functional as F
from caffe2.python import workspace

onnx = pytest.importorskip("onnx")
helper = pytest.importorskip("onnx.helper")
numpy_helper = pytest.importorskip("onnx.numpy_helper")

RANDOM = torch.Generator().manual_seed(0)
X = torch.randn(2, 4, 7, 6, generator=RANDOM) * 4
W = torch.randn(6, 2, 3, 3, generator=RANDOM)
C = torch.rand(4, generator=RANDOM) + 0.5
M = torch.randn(5, 168, generator=RANDOM)


def save(path, nodes, constants=None, opset=17, shape=("n", *X.shape[1:])):
    """A model from x to y. Each node is (type, inputs, outputs, attributes)."""
    graph = helper.make_graph(
        [
            helper.make_node(kind, ins.split(","), outs.split(","), **given)
            for kind, ins, outs, given in nodes
        ],
        "net",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path / "m.onnx"
    )
    return path / "m.onnx"


def run(init_net, predict_net, x=X):
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init_net)
    workspace.FeedBlob("x", x.numpy())
    workspace.RunNetOnce(predict_net)
    return workspace.FetchBlob("y")


def one(kind, *operands, opset=17, **attributes):
    """One node on x and constants; None leaves an optional input out."""
    names = ["" if value is None else f"c{i}" for i, value in enumerate(operands)]
    constants = {name: value for name, value in zip(names, operands) if name}
    return [(kind, ",".join(["x", *names]), "y", attributes)], constants, opset


def f32(*values):
    return np.array(values, np.float32).squeeze()


POOL = {"kernel_shape": [3, 3], "strides": [2, 2]}
CASES = {
    "conv": (
        one("Conv", W, group=2, pads=[1, 2, 1, 2], dilations=[2, 1]),
        F.conv2d(X, W, None, 1, (1, 2), (2, 1), 2),
    ),
    "conv same": (
        one("Conv", W, group=2, strides=[2, 2], auto_pad="SAME_UPPER"),
        F.conv2d(F.pad(X, (0, 1, 1, 1)), W, stride=2, groups=2),
    ),
    "conv transpose": (
        one(
            "ConvTranspose",
            W[:4],
            strides=[2, 2],
            pads=[1] * 4,
            output_padding=[1, 1],
            dilations=[1, 1],
            group=1,
        ),
        F.conv_transpose2d(X, W[:4], None, 2, 1, 1),
    ),
    "max pool": (one("MaxPool", **POOL, ceil_mode=0, dilations=[1, 1]), F.max_pool2d(X, 3, 2)),
    "max pool ceil": (
        one("MaxPool", **POOL, ceil_mode=1, pads=[1] * 4),
        F.max_pool2d(X, 3, 2, 1, ceil_mode=True),
    ),
    "average": (
        one("AveragePool", **POOL, pads=[1] * 4),
        F.avg_pool2d(X, 3, 2, 1, count_include_pad=False),
    ),
    "average with pad": (
        one("AveragePool", **POOL, pads=[1] * 4, count_include_pad=1),
        F.avg_pool2d(X, 3, 2, 1),
    ),
    "average with uneven pad": (
        one("AveragePool", kernel_shape=[2, 2], pads=[0, 0, 1, 1], count_include_pad=1),
        F.avg_pool2d(F.pad(X, (0, 1, 0, 1)), 2, 1),
    ),
    "average ceil": (
        one("AveragePool", kernel_shape=[2, 2], strides=[3, 3], ceil_mode=1, count_include_pad=1),
        F.avg_pool2d(X, 2, 3, ceil_mode=True),
    ),
    "average same": (
        one("AveragePool", **POOL, auto_pad="SAME_LOWER", ceil_mode=1, count_include_pad=1),
        F.avg_pool2d(F.pad(X, (1, 0, 1, 1)), 3, 2),
    ),
    "global max": (one("GlobalMaxPool"), X.amax((2, 3), True)),
    "batch norm": (
        one("BatchNormalization", C, -C, C / 2, C * 2, epsilon=0.1, training_mode=0),
        F.batch_norm(X, C / 2, C * 2, C, -C, eps=0.1),
    ),
    "instance norm": (one("InstanceNormalization", C, -C), F.instance_norm(X, weight=C, bias=-C)),
    "lrn": (one("LRN", size=3), F.local_response_norm(X, 3)),
    "relu6": (one("Clip", f32(0), f32(6)), X.clamp(0, 6)),
    "clip above": (one("Clip", None, f32(1)), X.clamp(max=1)),
    "old clip": (one("Clip", min=0.0, max=6.0, opset=9), X.clamp(0, 6)),
    "softmax": (one("Softmax"), X.softmax(-1)),
    "softmax of channels": (one("Softmax", axis=1), X.softmax(1)),
    "old softmax": (one("Softmax", opset=11), X.flatten(1).softmax(1).view_as(X)),
    "log softmax": (one("LogSoftmax", axis=2), X.log_softmax(2)),
    "mean": (one("ReduceMean", [-1, -2], opset=18), X.mean((2, 3), True)),
    "sum": (one("ReduceSum", [1], keepdims=0), X.sum(1)),
    "reduce max": (one("ReduceMax", axes=[2]), X.amax(2, True)),
    "reduce min": (one("ReduceMin", axes=[-1], keepdims=0), X.amin(3)),
    "reshape": (one("Reshape", [-1, 28, 6], allowzero=1), X.view(2, 28, 6)),
    "flatten": (one("Flatten", axis=-1), X.view(-1, 6)),
    "unsqueeze": (one("Unsqueeze", [-1]), X[..., None]),
    "transpose": (one("Transpose", perm=[0, 3, 1, 2]), X.permute(0, 3, 1, 2)),
    "slice": (one("Slice", [1, -3], [3, 2**63 - 1], [1, -1], [1, 1]), X[:, 1:3, :, -3:]),
    "gather": (one("Gather", [3, 0], axis=1), X[:, [3, 0]]),
    "pad": (
        one("Pad", [0, 0, 1, 2, 0, 0, 3, 0], f32(5), mode="constant"),
        F.pad(X, (2, 0, 1, 3), value=5),
    ),
    "reflect": (
        one("Pad", [0, 0, 1, 2, 0, 0, 3, 0], mode="reflect"),
        F.pad(X, (2, 0, 1, 3), "reflect"),
    ),
    "resize": (
        one("Resize", None, f32(1, 1, 2, 3), mode="nearest"),
        F.interpolate(X, scale_factor=(2, 3)),
    ),
    "prelu": (one("PRelu", C.view(4, 1, 1)), F.prelu(X, C)),
    "broadcast": (one("Div", C.view(4, 1, 1)), X / C.view(4, 1, 1)),
    "matmul": (one("MatMul", W.flatten(1)), X @ W.flatten(1)),
    "dropout": (one("Dropout", f32(0.5)), X),
    "leaky": (one("LeakyRelu"), F.leaky_relu(X)),
    "elu": (one("Elu", alpha=0.5), F.elu(X, 0.5)),
    "gelu": (one("Gelu", opset=20), F.gelu(X)),
    "hard sigmoid": (one("HardSigmoid"), (0.2 * X + 0.5).clamp(0, 1)),
    "hard swish": (one("HardSwish"), F.hardswish(X)),
    "gemm": (
        (
            [("Flatten", "x", "f", {}), ("Gemm", "f,m,b", "y", {"transB": 1, "alpha": 0.5})],
            {"m": M, "b": M[:, 0]},
            17,
        ),
        0.5 * X.flatten(1) @ M.T + M[:, 0],
    ),
    "gemm without bias": (
        ([("Flatten", "x", "f", {}), ("Gemm", "f,m", "y", {})], {"m": M.T}, 17),
        X.flatten(1) @ M.T,
    ),
    "split and concat": (
        (
            [("Split", "x,s", "a,b", {"axis": 1}), ("Concat", "b,a", "y", {"axis": -3})],
            {"s": [1, 3]},
            17,
        ),
        X.roll(-1, 1),
    ),
    "equal split": (
        ([("Split", "x", "a,b", {"num_outputs": 2}), ("Sub", "a,b", "y", {})], {}, 18),
        X[:1] - X[1:],
    ),
    "doubles": (
        (
            [
                ("Cast", "x", "d", {"to": onnx.TensorProto.DOUBLE}),
                ("Add", "d,far", "e", {}),
                ("Sub", "e,near", "y", {}),
            ],
            {"far": 1e9 + 0.5, "near": 1e9},
            17,
        ),
        X + 0.5,
    ),
    "computed shape": (
        (
            [
                ("Shape", "x", "s", {}),
                ("Constant", "", "zero", {"value": numpy_helper.from_array(np.array(0))}),
                ("Gather", "s,zero", "n", {}),
                ("Unsqueeze", "n,first", "u", {}),
                ("Concat", "u,rest", "to", {"axis": 0}),
                ("Reshape", "x,to", "y", {}),
            ],
            {"first": [0], "rest": [-1]},
            17,
        ),
        X.flatten(1),
    ),
}

UNARY = "Abs Ceil Cos Erf Exp Floor Log Neg Reciprocal Relu Sigmoid Sin Sqrt Tanh"
for kind in UNARY.split():
    CASES[kind] = one(kind), getattr(torch, kind.lower())(X)
for kind, expected in {"Softplus": F.softplus(X), "Softsign": F.softsign(X)}.items():
    CASES[kind] = one(kind), expected
for kind, combine in {"Max": torch.maximum, "Min": torch.minimum, "Sum": torch.add}.items():
    CASES[kind] = one(kind, X.flip(0)), combine(X, X.flip(0))
CASES["cast"] = one("Cast", to=onnx.TensorProto.INT32), X.int()


@pytest.mark.parametrize("name", CASES)
def test_computes_what_onnx_specifies(name, tmp_path):
    model, expected = CASES[name]
    actual = run(*quantscope.from_onnx(save(tmp_path, *model)))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def check(tmp_path, model, function, *shapes):
    """Right on each shape when all axes are open, and on the first when they are fixed."""
    for declared, tried in [(shapes[0], shapes[:1]), ([None] * len(shapes[0]), shapes)]:
        nets = quantscope.from_onnx(save(tmp_path, *model, shape=declared))
        for shape in tried:
            x = 4 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
            actual, expected = run(*nets, x), function(x)
            assert actual.shape == expected.shape
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_max_and_min_broadcast(tmp_path):
    relu6 = [("Max", "x,zero", "a", {}), ("Min", "six,a", "y", {})]
    check(tmp_path, (relu6, {"zero": f32(0), "six": f32(6)}, 17), F.relu6, (2, 4, 7))
    column = C.view(4, 1, 1)
    check(tmp_path, one("Max", column), lambda x: torch.maximum(x, column), (4, 2, 3), (1, 1, 5))
    check(tmp_path, one("Sum", column, C), lambda x: x + column + C, (4, 2, 4), (1, 1, 1))


@pytest.mark.parametrize(("start", "end"), [(1, 3), (-4, -1), (-2, 2**63 - 1), (3, -2), (-99, 2)])
def test_slices_the_last_axis_wherever_it_comes_from(start, end, tmp_path):
    bounds = {"start": [start], "end": [end], "last": [-1]}
    cut = ("Slice", "a,start,end,last", "y", {})
    shapes = (2, 3, 6), (1, 2, 3), (2, 1, 1)
    gelu = [("Gelu", "x", "a", {}), cut]
    check(tmp_path, (gelu, bounds, 20), lambda x: F.gelu(x)[..., start:end], *shapes)
    reshape = [
        ("Shape", "x", "n", {"end": 1}),
        ("Concat", "n,last", "to", {"axis": 0}),
        ("Reshape", "x,to", "a", {"allowzero": 1}),
        cut,
    ]
    check(tmp_path, (reshape, bounds, 20), lambda x: x.flatten(1)[:, start:end], *shapes)


def test_prelu_lines_its_slopes_up_with_the_last_axis(tmp_path):
    check(tmp_path, one("PRelu", C[:3]), lambda x: torch.where(x < 0, x * C[:3], x), (1, 3, 3))


def test_windows_with_gaps_between_them(tmp_path):
    ceil = one("MaxPool", kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1)
    check(tmp_path, ceil, lambda x: x[..., ::2, ::2], (1, 2, 6, 6), (1, 1, 5, 2))

    same = one("MaxPool", kernel_shape=[2, 2], strides=[4, 4], auto_pad="SAME_UPPER")
    x = torch.randn(1, 2, 8, 8, generator=torch.Generator().manual_seed(0))
    nets = quantscope.from_onnx(save(tmp_path, *same, shape=x.shape))
    np.testing.assert_array_equal(run(*nets, x), F.max_pool2d(x, 2, 4))
    with pytest.raises(ValueError, match="auto_pad=SAME_UPPER"):
        quantscope.from_onnx(save(tmp_path, *same, shape=[None] * 4))


@pytest.mark.parametrize(
    ("kind", "expected"), [("LogSoftmax", [-120, -60, 0]), ("Softplus", [np.log(2), 60, 120])]
)
def test_large_inputs_do_not_overflow(kind, expected, tmp_path):
    nets = quantscope.from_onnx(save(tmp_path, *one(kind), shape=[3]))
    np.testing.assert_allclose(run(*nets, torch.tensor([0.0, 60, 120])), expected, atol=1e-5)


def test_negative_indices_uneven_parts_and_vectors(tmp_path):
    check(tmp_path, one("Gather", -1, axis=1), lambda x: x[:, -1], (2, 3, 4), (1, 5, 1))
    split = [("Split", "x", "a,b,y", {"num_outputs": 3, "axis": -1})], {}, 18
    check(tmp_path, split, lambda x: x.chunk(3, -1)[2], (2, 7), (1, 6), (3, 8))
    check(tmp_path, ([("MatMul", "x,x", "y", {})], {}, 17), lambda x: x @ x, (3,), (5,))


def test_squeezes_without_axes_only_a_shape_that_is_fixed(tmp_path):
    x = X[:1, :, :1]
    nets = quantscope.from_onnx(save(tmp_path, *one("Squeeze"), shape=x.shape))
    np.testing.assert_array_equal(run(*nets, x), x.squeeze())
    with pytest.raises(ValueError, match="Squeeze with no axes"):
        quantscope.from_onnx(save(tmp_path, *one("Squeeze")))


def test_never_reflects_from_beyond_an_image(tmp_path):
    pad = one("Pad", [0, 0, 2, 0, 0, 0, 0, 0], mode="reflect")
    check(tmp_path, pad, lambda x: F.pad(x, (0, 0, 2, 0), "reflect"), (1, 1, 3, 2))
    with pytest.raises(ValueError, match="more to reflect"):
        quantscope.from_onnx(save(tmp_path, *pad, shape=[1, 1, 2, 2]))
    with pytest.raises(RuntimeError, match="more to reflect"):
        run(*quantscope.from_onnx(save(tmp_path, *pad, shape=[None] * 4)), X[:1, :1, :2])


def test_half_weights_are_taken_if_the_model_widens_them(tmp_path):
    nodes = [("Cast", "half", "w", {"to": onnx.TensorProto.FLOAT}), ("Mul", "x,w", "y", {})]
    check(tmp_path, (nodes, {"half": C.half()}, 17), lambda x: x * C.half().float(), (2, 4))


HALF_CONV = [
    ("Cast", "x", "h", {"to": onnx.TensorProto.FLOAT16}),
    ("Conv", "h,w", "y", {"group": 2}),
]


@pytest.mark.parametrize(
    ("model", "shape", "reason"),
    [
        (one("Pad", [0, 0, 1, 1] * 2, mode="wrap", opset=19), X.shape, "Pad with mode=wrap"),
        (one("ConvTranspose", W[:4, :, 0]), X.shape[:3], "other than 2 spatial axes"),
        ((HALF_CONV, {"w": W.half()}, 17), X.shape, "Conv with type float16"),
        (one("MatMul", W.flatten(1).T), X.shape, "MatMul with a fault"),
        (([("Relu", "absent", "y", {})], {}, 17), X.shape, "absent"),
    ],
)
def test_refuses_on_import_and_points_to_the_onnx_target(model, shape, reason, tmp_path):
    with pytest.raises(ValueError, match=f"m.onnx: .*{reason}.*--model"):
        quantscope.from_onnx(save(tmp_path, *model, shape=shape))


def test_nodes_keep_names_that_caffe2_gives_a_meaning(tmp_path):
    names = ["Conv1_pad", "/pool/MaxPool", "/pool/GlobalAveragePool"]
    nodes = [
        ("Pad", "x,pads", "a", {"name": names[0]}),
        ("MaxPool", "a", "b", {"name": names[1], **POOL}),
        ("GlobalAveragePool", "b", "y", {"name": names[2]}),
    ]
    nets = quantscope.from_onnx(save(tmp_path, nodes, {"pads": [0, 0, 1, 1] * 2}))
    assert [op.name for op in nets[1].op] == names
    expected = F.max_pool2d(F.pad(X, [1] * 4), 3, 2).mean((2, 3), True)
    np.testing.assert_allclose(run(*nets), expected, rtol=1e-5)


def test_an_imported_net_calibrates(tmp_path):
    random = torch.Generator().manual_seed(1)
    shapes = {"w": (64, 4, 1, 1), "v": (64, 64, 3, 3), "m": (10, 64), "b": (10,)}
    nodes = [
        ("Conv", "x,w", "a", {}),
        ("Clip", "a,zero,six", "r", {}),
        ("Conv", "r,v", "c", {"pads": [1] * 4}),
        ("MaxPool", "c", "q", {"name": "/pool/MaxPool", **POOL, "ceil_mode": 1}),
        ("GlobalAveragePool", "q", "p", {"name": "/GlobalAveragePool"}),
        ("Flatten", "p", "f", {}),
        ("Gemm", "f,m,b", "y", {"transB": 1}),
    ]
    weights = {name: torch.randn(shape, generator=random) / 4 for name, shape in shapes.items()}
    nets = quantscope.from_onnx(save(tmp_path, nodes, {**weights, "zero": f32(0), "six": f32(6)}))
    batches = [4 * torch.randn(16, *X.shape[1:], generator=random).numpy() for _ in range(8)]
    expected = run(*nets)
    for float_layers, pool in [((), "Int8MaxPool"), ("/pool/MaxPool", "MaxPool")]:
        result = quantscope.calibrate(*nets, batches, float_layers=float_layers)
        assert {"Int8Conv", pool} <= {op.type for op in result.predict_net.op}
        error = run(result.init_net, result.predict_net) - expected
        assert np.linalg.norm(error) < 0.02 * np.linalg.norm(expected)


def test_one_error_lists_all_that_cannot_be_taken(tmp_path):
    nodes = [
        ("Einsum", "x", "a", {"equation": "abcd->abcd"}),
        ("Einsum", "a", "b", {"equation": "abcd->abcd"}),
        ("MaxPool", "b", "c", {**POOL, "dilations": [2, 2]}),
        ("Resize", "c,,s", "d", {"mode": "linear"}),
        ("Clip", "d,a", "y", {}),
    ]
    with pytest.raises(ValueError) as raised:
        quantscope.from_onnx(save(tmp_path, nodes, {"s": f32(1, 1, 2, 2)}, opset=99))
    message = str(raised.value)
    assert "\n" not in message
    for part in (
        "opset 99",
        "Einsum ('a' and 1 more)",
        "dilations=[2, 2]",
        "mode=linear",
        "min computed",
    ):
        assert part in message


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_refuses_other_files(content, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ValueError, match="not an ONNX model"):
        quantscope.from_onnx(tmp_path / "m.onnx")
