"""The parts of the package that need no Caffe2. CI also runs these on a current Python."""

import copy
import functools
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import quantscope
from quantscope import Histogram


def histogram_of(values):
    histogram = Histogram()
    histogram.add(values)
    return histogram


@pytest.fixture
def values():
    return np.random.default_rng(0).standard_normal((40, 50, 30)).astype(np.float32)


def test_statistics_agree_with_numpy(values):
    histogram = histogram_of(values)
    histogram.add([np.nan, np.inf, -np.inf])
    assert (histogram.count, histogram.nan_count, histogram.inf_count) == (values.size, 1, 2)
    assert (histogram.min, histogram.max) == (values.min(), values.max())
    assert histogram.quantile(0.9) == pytest.approx(np.quantile(values, 0.9), rel=1e-3)


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "i1", "u1", ">i2", "i4", "u4", "i8", "?"])
def test_equal_values_of_any_type_give_equal_histograms(values, dtype):
    typed = np.abs(20 * values).astype(dtype)
    assert histogram_of(typed) == histogram_of(typed.astype(np.float32))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-2, 3:, ::7],
        lambda x: np.broadcast_to(x[0, :, :1], (3, 50, 9)),
        lambda x: x[0, 0, 0],
        lambda x: x[:, :0],
        lambda x: np.frombuffer(b"." + x.tobytes(), np.float32, offset=1),
    ],
)
def test_any_layout(values, view):
    assert histogram_of(view(values)) == histogram_of(np.array(view(values)).ravel())


def test_masked_values_stay_out_and_other_types_are_refused():
    assert histogram_of(np.ma.masked_greater([1.0, 2.0, 9.0], 5)) == histogram_of([1, 2])
    for bad in (["a"], [1j], None):
        with pytest.raises(TypeError, match="not supported"):
            histogram_of(bad)


def test_per_channel(values):
    assert Histogram.per_channel(values, 1) == [histogram_of(values[:, i]) for i in range(50)]


def test_threads_may_share_one(values):
    shared = Histogram()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shared.add, [values] * 40))
    assert shared == histogram_of(np.tile(values, 40))


def test_pickles_and_reduces(values):
    parts = [pickle.loads(pickle.dumps(histogram_of(part))) for part in values]
    assert functools.reduce(operator.add, parts) == copy.deepcopy(histogram_of(values))
    assert parts[0] != parts[1]
    assert pickle.loads(pickle.dumps(parts[0].choose())) == parts[0].choose()


def test_choose():
    histogram = histogram_of([-1, 3])
    params = histogram.choose("min_max", bits=4)
    assert (params.scale, params.zero_point) == (np.float32(4 / 15), 4)
    assert histogram.choose(method="l2", bits=8, symmetric=True).zero_point == 128
    assert histogram.choose(percentile=99) == histogram.choose("p99")
    with pytest.raises(ValueError, match="min_max, l2"):
        histogram.choose("best")


def test_dump_files_and_the_command(values, command, tmp_path):
    dump = quantscope.Dump({"a b": histogram_of(values), "empty": Histogram()})
    dump.write(tmp_path / "a.json")
    dump.write(tmp_path / "b.json")
    dump.write(tmp_path / "a.txt")
    assert list(quantscope.read_dump(tmp_path / "a.txt")) == ["a b", "empty"]
    assert pickle.loads(pickle.dumps(dump))["a b"] == dump["a b"]

    command("merge", "a.json", "b.json", "--output=sum.json")
    assert quantscope.read_dump(tmp_path / "sum.json")["a b"] == (dump + dump)["a b"]
    assert "twice" in command.error("merge", "a.json", "./a.json", "--output=sum.json")
    assert "another kind" in command.error("merge", "a.json", "a.txt", "--output=sum.json")

    result = command.run("qparams", "a.json", "--method=kl", "--bits=6", "--symmetric")
    first, second = (line.split() for line in result.stdout.splitlines())
    assert np.float32(first[6]) == dump["a b"].choose("kl", 6, symmetric=True).scale
    assert second[6:] == ["0.1", "0", "6"]
    assert "Histogram of empty is empty" in result.stderr
