"""What observing every tensor adds to a net's run time, on one thread.

    observers.py [FOLDER:BATCH...]

A folder holds init_net.pb, predict_net.pb and calibration.npz. The default is the embedded example.
"""

import sys
import time
from pathlib import Path

import numpy as np
import quantscope
from caffe2.proto import caffe2_pb2
from caffe2.python import workspace
from quantscope import dnnlowp

EXAMPLE = Path(__file__).parents[2] / "examples" / "fashion"
STATISTICS = (None, "histogram", "min_max")


def read_net(path):
    return caffe2_pb2.NetDef.FromString(path.read_bytes())


def median_seconds(folder, batch):
    """For each statistic. The copies share their blobs and take turns on each batch."""
    workspace.ResetWorkspace()
    workspace.RunNetOnce(read_net(folder / "init_net.pb"))
    net = read_net(folder / "predict_net.pb")
    data = dict(np.load(folder / "calibration.npz"))
    batches = len(next(iter(data.values()))) // batch
    times = {statistic: [] for statistic in STATISTICS}
    turn = 0
    while turn < 30 or sum(times[None]) < 0.5:
        start = turn % batches * batch
        for statistic in STATISTICS:
            for blob, values in data.items():
                workspace.FeedBlob(blob, values[start : start + batch])
            net.name = str(statistic)
            if turn == 0:
                workspace.CreateNet(net)
                if statistic:
                    quantscope.observe(net.name, statistic=statistic)
            began = time.perf_counter()
            workspace.C.run_net(net.name, 1, False)
            times[statistic].append(time.perf_counter() - began)
        turn += 1
    return [np.median(times[statistic]) for statistic in STATISTICS]


def main():
    print("| Net | Batch | Plain, ms | With histograms | With min and max |\n|---|---|---|---|---|")
    for job in sys.argv[1:] or [f"{EXAMPLE}:32", f"{EXAMPLE}:1"]:
        folder, batch = job.rsplit(":", 1)
        plain, *observed = median_seconds(Path(folder), int(batch))
        added = " | ".join(f"{seconds / plain - 1:+.1%}" for seconds in observed)
        print(f"| {Path(folder).name} | {batch} | {1e3 * plain:.3g} | {added} |", flush=True)
        dnnlowp.ClearNetObservers()


if __name__ == "__main__":
    main()
