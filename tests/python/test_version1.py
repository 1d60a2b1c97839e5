"""Everything that release 0.1.0 stored keeps opening. It wrote the files in version1/."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import quantscope
import torch
from quantscope.torch import HistogramObserver

STORED = Path(__file__).parent / "version1"


def histogram_of(*values, times=1):
    histogram = quantscope.Histogram()
    histogram.add(np.float32(values * times))
    return histogram


def unpickle(name):
    return pickle.loads((STORED / name).read_bytes())


@pytest.mark.parametrize("form", ["file", "pickle"])
def test_a_json_dump(form):
    read = quantscope.read_dump(STORED / "dump.json")
    dump = read if form == "file" else unpickle("objects.pickle")["dump"]
    assert (dump.net_name, dump.runs) == ("net", 3)
    assert dump["x"] == histogram_of(1, -2, np.nan, 4, times=3)
    assert dump.tensor("y", write=1).channels[1] == histogram_of(2, -4, times=3)


@pytest.mark.parametrize("name", ["dump.hist", "ranges.json", "ranges.minmax"])
def test_the_other_dumps(name):
    first_write = quantscope.read_dump(STORED / name).tensor("y", write=1).histogram
    assert (first_write.min, first_write.max) == (-4, 2)
    assert first_write.count == (9 if name == "dump.hist" else 2)


def test_shards_merge(command, tmp_path):
    command("merge", *STORED.glob("histograms-*.json"), "--output=merged.json")
    merged = quantscope.read_dump(tmp_path / "merged.json")
    assert (merged.runs, merged["x"]) == (2, histogram_of(1, -2, 3, -4))


def test_histograms_parameters_and_the_torch_observer():
    loaded = HistogramObserver()
    loaded.load_state_dict(torch.load(STORED / "observer_state.pt"))
    objects = unpickle("objects.pickle")
    for histogram in (
        quantscope.Histogram((STORED / "histogram.bytes").read_bytes()),
        objects["histogram"],
        loaded.histogram,
        unpickle("observer.pickle").histogram,
    ):
        assert histogram == histogram_of(0, 1, -2.5, np.inf)
    assert objects["params"] == quantscope.QuantParams(3.5 / 255, 182)
