"""The operators as a Caffe2 user meets them, against NumPy and Caffe2's own operators."""

import itertools
import re

import numpy as np
import pytest
import quantscope.ops  # noqa: F401
from caffe2.proto import caffe2_pb2
from caffe2.python import core, workspace

FLOATS = [np.float32, np.float64]


@pytest.fixture(autouse=True)
def fresh_workspace():
    workspace.ResetWorkspace()


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.RandomState(sum(shape)).randint(-4, 5, shape).astype(dtype)


def make_net(op_type, *inputs, output="out", **arguments):
    names = [f"in{i}" for i in range(len(inputs))]
    for name, value in zip(names, inputs):
        workspace.FeedBlob(name, np.asarray(value))
    net = core.Net("test")
    net.Proto().op.append(core.CreateOperator(op_type, names, output, **arguments))
    return net


def run(op_type, *inputs, output="out", **arguments):
    workspace.RunNetOnce(make_net(op_type, *inputs, output=output, **arguments))
    return workspace.FetchBlob(output)


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual, expected)


def fails_with(message):
    return pytest.raises(RuntimeError, match=re.escape(message))


def seeded(seed):
    return {"device_option": caffe2_pb2.DeviceOption(random_seed=seed)}


@pytest.mark.parametrize("dtype", FLOATS)
def test_products_match_numpy(dtype):
    a, b, c = (whole(*s, dtype=dtype) for s in [(2, 1, 50, 40), (3, 60, 50), (40, 1)])
    assert_same(
        run("GuardedGemm", a, b, c, trans_a=1, trans_b=True, alpha=2, beta=-0.5),
        2 * a.swapaxes(-1, -2) @ b.swapaxes(-1, -2) - 0.5 * c,
    )
    matrix, x, y = (whole(*s, dtype=dtype) for s in [(3, 5), (5,), (3,)])
    assert_same(run("GuardedGemv", matrix, x, y), matrix @ x + y)
    assert_same(run("GuardedGemv", matrix, y, trans_a=1), y @ matrix)
    assert_same(run("GuardedGer", y, x, matrix, alpha=3.0), 3 * np.outer(y, x) + matrix)


@pytest.mark.parametrize("side", [1, 16])
@pytest.mark.parametrize(
    ("op_type", "ranks"),
    [
        ("GuardedGemm", (2, 2)),
        ("GuardedGemm", (3, 3)),
        ("GuardedGemv", (2, 1)),
        ("GuardedGer", (1, 1)),
    ],
)
def test_a_term_scaled_by_zero_is_left_out(op_type, ranks, side):
    a, b = (whole(*[side] * rank) for rank in ranks)
    product = np.outer(a, b) if op_type == "GuardedGer" else a @ b
    nans = np.full_like(product, np.nan)
    workspace.FeedBlob("out", nans)
    assert_same(run(op_type, a, b), product)
    assert_same(run(op_type, a, b, nans, beta=0.0, output="in2"), product)
    assert_same(run(op_type, a * np.nan, b, product, alpha=0.0, beta=2.0), 2 * product)
    assert_same(run(op_type, a * np.nan, b), nans)


def test_empty_sizes():
    workspace.FeedBlob("out", np.full((2, 3), 7, np.float32))
    assert_same(run("GuardedGemm", whole(2, 0), whole(0, 3)), np.zeros((2, 3), np.float32))
    assert_same(run("GuardedGemm", whole(0, 2, 4), whole(4, 3)), whole(0, 2, 3))
    assert_same(run("Binomial", np.zeros((0, 3), np.int32), 0.5), np.zeros((0, 3), np.int64))


@pytest.mark.parametrize("c_shape", [(40, 50), (50,), (40, 1), ()])
def test_c_may_be_the_output(c_shape):
    a, b, c = whole(40, 3), whole(3, 50), whole(*c_shape)
    assert_same(
        run("GuardedGemm", a, b, c, beta=2.0, output="in2"), a @ b + 2 * c.reshape(c.shape or 1)
    )


def test_a_factor_may_not_be_the_output():
    a = whole(4, 4)
    with fails_with("schema"):
        run("GuardedGemm", a, a, output="in0")
    workspace.RunOperatorOnce(core.CreateOperator("Alias", "in1", "out"))
    with fails_with("shares memory"):
        workspace.RunOperatorOnce(core.CreateOperator("GuardedGemm", ["in0", "in1"], "out"))
    assert_same(workspace.FetchBlob("in1"), a)


def test_one_operator_follows_changing_shapes_and_types():
    net = make_net("GuardedGemm", 0, 0)
    workspace.CreateNet(net)
    for rows, dtype in [(64, np.float32), (64, np.float64), (3, np.float32), (70, np.float32)]:
        a, b = whole(rows, 48, dtype=dtype), whole(48, 32, dtype=dtype)
        workspace.FeedBlob("in0", a)
        workspace.FeedBlob("in1", b)
        workspace.RunNet(net)
        assert_same(workspace.FetchBlob("out"), a @ b)


@pytest.mark.parametrize(
    ("op_type", "shapes", "arguments"),
    [
        ("MatMul", [(70, 50), (50, 60)], {}),
        ("MatMul", [(2, 3, 4), (5, 2, 3)], {"trans_a": 1, "trans_b": 1, "axis_a": 2}),
        ("MatMul", [(6, 4), (4, 2), (3, 2, 2)], {}),
        ("BatchMatMul", [(2, 3, 4, 5), (2, 3, 6, 5)], {"trans_b": 1}),
        ("BatchMatMul", [(2, 1, 5, 4), (3, 5, 6)], {"trans_a": 1, "broadcast": 1}),
        ("BatchMatMul", [(4, 5), (1, 5, 6)], {}),
        ("BatchMatMul", [(5,), (5,)], {}),
        ("BatchMatMul", [(5,), (2, 5, 3)], {}),
        ("BatchMatMul", [(5,), (2, 3, 5)], {"trans_b": 1}),
        ("BatchMatMul", [(2, 3, 5), (5,)], {}),
        ("FC", [(64, 4, 12), (40, 48), (40,)], {}),
        ("FC", [(2, 3, 4), (5, 2, 4), (10,)], {"axis": 2, "axis_w": 2}),
        ("FC", [(0, 4), (5, 4), (5,)], {}),
    ],
)
def test_the_engine_agrees_with_caffe2(op_type, shapes, arguments):
    inputs = [whole(*shape) for shape in shapes]
    expected = run(op_type, *inputs, **arguments)
    assert_same(run(op_type, *inputs, engine="GUARDED", **arguments), expected)
    # Caffe2 falls back silently from an engine it does not know, but its own takes no float64.
    doubles = [x.astype(np.float64) for x in inputs]
    assert_same(run(op_type, *doubles, engine="GUARDED", **arguments), expected.astype(np.float64))


def test_a_net_with_the_engine_still_trains():
    a, b, slope = whole(2, 3, 4), whole(12, 5), whole(2, 5)
    net = make_net("MatMul", a, b, engine="GUARDED")
    workspace.FeedBlob("slope", slope)
    gradients = net.AddGradientOperators({"out": "slope"})
    workspace.RunNetOnce(net)
    assert_same(workspace.FetchBlob(gradients["in0"]), (slope @ b.T).reshape(a.shape))


@pytest.mark.parametrize(
    ("op_type", "shapes", "message"),
    [
        ("GuardedGemm", [(2, 3), (4, 5)], "A [2, 3] by B [4, 5]: inner sizes 3 and 4 differ"),
        ("GuardedGemm", [(2, 1, 1), (3, 1, 1)], "A [2, 1, 1] by B [3, 1, 1]: the batch axes"),
        ("GuardedGemm", [(3,), (3, 2)], "A [3] must have at least two axes"),
        ("GuardedGemm", [(2, 3), (3, 4), (2,)], "cannot add [2] to a product of shape [2, 4]"),
        ("GuardedGemv", [(2, 3), (3, 1)], "x [3, 1] must have one axis"),
        ("GuardedGer", [(2,), (3,), (5, 2, 3)], "cannot add [5, 2, 3]"),
        ("BatchMatMul", [(2, 1, 1), (1, 1, 1)], "needs broadcast=1"),
        ("MatMul", [(2,), (2, 2)], "A [2] has no axis 1"),
        ("FC", [(2, 3), (4, 3), (3,)], "b [3] must be [4]"),
        ("Binomial", [(2,), (3,)], "n [2] and p [3] do not broadcast"),
    ],
)
def test_mismatched_shapes_are_shown(op_type, shapes, message):
    with fails_with(message):
        run(op_type, *(whole(*shape) for shape in shapes), engine="GUARDED")


def test_wrong_types_are_named():
    with fails_with("input 1 is double but input 0 is float"):
        run("GuardedGemm", whole(1, 1), whole(1, 1, dtype=np.float64))
    with fails_with("must be float32 or float64, not int"):
        run("GuardedGer", whole(1, dtype=np.int32), whole(1, dtype=np.int32))
    with fails_with("p must be float32 or float64"):
        run("Binomial", 1, 1)


@pytest.mark.parametrize(
    ("op_type", "shapes", "arguments", "dtype"),
    [
        ("GuardedGemm", [(2, 1, 3, 4), (5, 6, 4)], {"trans_b": 1}, "FLOAT"),
        ("GuardedGemv", [(3, 4), (3,)], {"trans_a": 1}, "FLOAT"),
        ("GuardedGer", [(3,), (4,)], {}, "FLOAT"),
        ("Binomial", [(3, 1), (4,)], {}, "INT64"),
        ("Binomial", [(1,), (4,)], {"shape": [7, 4]}, "INT64"),
    ],
)
def test_shape_inference_matches_the_run(op_type, shapes, arguments, dtype):
    net = make_net(op_type, *(np.ones(shape, np.float32) for shape in shapes), **arguments)
    inferred_shapes, inferred_types = workspace.InferShapesAndTypes([net])
    workspace.RunNetOnce(net)
    assert tuple(inferred_shapes["out"]) == workspace.FetchBlob("out").shape
    assert inferred_types["out"] == getattr(caffe2_pb2.TensorProto, dtype)
    assert workspace.C.OpSchema.get(op_type).doc


def test_binomial_does_not_depend_on_types_or_broadcasting():
    n, p = np.array([[[3]], [[120]]]), np.linspace(0, 1, 1025)
    dense = [np.ascontiguousarray(np.broadcast_to(x, (2, 3, 1025))) for x in (n, p)]
    expected = run("Binomial", *dense, **seeded(1))
    integers = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64]
    for n_type, p_type in itertools.product(integers + FLOATS, FLOATS):
        samples = run(
            "Binomial", n.astype(n_type), p.astype(p_type), shape=[2, 3, 1025], **seeded(1)
        )
        assert_same(samples, expected)
    assert abs(expected[1].mean() - 60) < 0.5


def test_binomial_runs_continue_the_stream_of_their_seed():
    net = make_net("Binomial", 1000, 0.3, shape=100, **seeded(7))
    workspace.CreateNet(net)
    runs = []
    for _ in range(2):
        workspace.RunNet(net)
        runs.append(workspace.FetchBlob("out"))
    assert_same(np.concatenate(runs), run("Binomial", 1000, 0.3, shape=[200], **seeded(7)))
    for options in (seeded(8), {}):
        assert (run("Binomial", 1000, 0.3, shape=[100], **options) != runs[0]).any()


@pytest.mark.parametrize("dtype", FLOATS)
def test_binomial_is_exact_at_the_edges(dtype):
    n = np.array([0, 5, 2**24 + 3, 2**62 - 1, 2**62])
    assert_same(run("Binomial", n, dtype(1)), n)
    assert_same(run("Binomial", n, dtype(0)), 0 * n)
    rare = run("Binomial", dtype(1.6e7), dtype(3e-10), shape=[10**6], **seeded(1))
    assert rare.mean() == pytest.approx(4.8e-3, abs=3e-4)


@pytest.mark.parametrize(
    ("n", "p", "message"),
    [
        ([[1.0, 2.0], [np.nan, 3.0]], 0.5, "n[1, 0] = nan is not a whole number"),
        ([1, -1], 0.5, "n[1] = -1 is"),
        ([np.inf], 0.5, "n[0] = inf is"),
        (np.float32([2.5]), 0.5, "n[0] = 2.5 is"),
        (2**62 + 1, 0.5, "n = 4611686018427387905 is"),
        (1, [0.5, np.nan], "p[1] = nan is not in [0, 1]"),
        (1, [-0.1], "p[0] = -0.1 is"),
        (1, np.float32([1.0000001]), "p[0] = 1.0000001 is"),
    ],
)
def test_binomial_names_an_invalid_element_and_writes_nothing(n, p, message):
    workspace.FeedBlob("out", whole(3))
    with fails_with(message):
        run("Binomial", n, p)
    assert_same(workspace.FetchBlob("out"), whole(3))


@pytest.mark.parametrize(
    ("shape", "message"),
    [([2], "do not broadcast to [2]"), ([-1, 3], "negative size"), ([3.0], "must hold integers")],
)
def test_binomial_checks_its_shape(shape, message):
    with fails_with(message):
        run("Binomial", [1, 2, 3], 0.5, shape=shape)
