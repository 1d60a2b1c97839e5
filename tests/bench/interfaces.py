"""Whole jobs through the command and Python, at the usual size and at ten times that."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import quantscope
from caffe2.python import workspace
from onnx import helper, numpy_helper

EXAMPLE = Path(__file__).parents[2] / "examples" / "fashion"

# A child's peak memory starts at its parent's, so a small process does the measuring.
MEASURE = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure(folder, *words):
    command = [sys.executable, "-S", "-c", MEASURE, *words]
    runs = [subprocess.check_output(command, cwd=folder).split() for _ in range(2)]
    seconds, kilobytes = min((float(seconds), int(peak)) for seconds, peak in runs)
    return f"{seconds:.3g} s, {kilobytes / 1024:.0f} MB"


def write_inputs(folder, times):
    values = np.random.default_rng(0).logistic(size=1 << 18).astype(np.float32)
    histograms = {f"t{i}": quantscope.Histogram() for i in range(1000 * times)}
    for i, histogram in enumerate(histograms.values()):
        histogram.add(values[i:])
    dump = quantscope.Dump(histograms)
    for name in ("a.json", "b.json", "a.txt"):
        dump.write(folder / name)
    images = np.load(EXAMPLE / "evaluation.npz")["image"]
    np.savez(folder / "data.npz", image=np.concatenate([images] * 2 * times))
    lines = (f"{i} Relu 0 t{i} -{i + 1} {i + 2} 8{' 9999999' * 8}\n" for i in range(1000 * times))
    (folder / "coarse.txt").write_text("".join(lines))
    write_periodic_dumps(folder, np.split(images[:480], 120), 1000 * times)
    write_deep_model(folder, layers=125 * times)


def write_periodic_dumps(folder, batches, count):
    workspace.RunNetOnce((EXAMPLE / "init_net.pb").read_bytes())
    net = (EXAMPLE / "predict_net.pb").read_bytes()
    (folder / "live").mkdir()
    with quantscope.observe(path=folder / "live" / "dump.json", dump_freq=1):
        for run in range(count):
            workspace.FeedBlob("image", batches[run % len(batches)])
            workspace.RunNetOnce(net)


def write_deep_model(folder, layers, width=128):
    """Residual layers of four nodes each."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(layers):
        weight = random.standard_normal((width, width), np.float32) / (width * layers) ** 0.5
        weights.append(numpy_helper.from_array(weight, f"w{i}"))
        weights.append(numpy_helper.from_array(weight[0], f"b{i}"))
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]),
            helper.make_node("Add", [f"product{i}", f"b{i}"], [f"sum{i}"]),
            helper.make_node("Tanh", [f"sum{i}"], [f"step{i}"]),
            helper.make_node("Add", [f"x{i}", f"step{i}"], [f"x{i + 1}"]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{i}", 1, ["n", width]) for i in (0, layers))
    graph = helper.make_graph(nodes, "deep", [first], [last], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), folder / "deep.onnx")
    np.savez(folder / "deep.npz", x0=random.standard_normal((1024, width), np.float32))


def time_jobs(folder):
    nets = [f"--{net}={EXAMPLE / net}.pb" for net in ("init_net", "predict_net")]
    calibrate = ["quantscope", "calibrate", *nets, "--data=data.npz", "--output_dir=out"]
    onnx_job = ["quantscope", "calibrate", "--output_dir=onnx"]
    in_python = (
        "import quantscope; d = quantscope.read_dump('a.json'); d.choose(); d.write('c.json')"
    )
    jobs = {
        "`qparams` of a JSON dump": ["quantscope", "qparams", "a.json"],
        "`qparams` of a text dump": ["quantscope", "qparams", "a.txt"],
        "`qparams` of a text dump with 8 bins": ["quantscope", "qparams", "coarse.txt"],
        "`merge` of two": ["quantscope", "merge", "a.json", "b.json", "--output=c.json"],
        "`report`": ["quantscope", "report", "a.json", "--output=report.html"],
        "Python: read, choose `l2`, write": [sys.executable, "-c", in_python],
        "`calibrate --noint8`": [*calibrate, "--noint8"],
        "`calibrate`": calibrate,
        "`calibrate --model`": [*onnx_job, f"--model={EXAMPLE}/model.onnx", "--data=data.npz"],
        "`calibrate --model`, deep": [*onnx_job, "--model=deep.onnx", "--data=deep.npz"],
        "`drift --output`": ["bash", "-c", "quantscope drift out live/dump_*.json --output=d.html"],
    }
    return {name: measure(folder, *words) for name, words in jobs.items()}


def counting_rate(threads):
    values = np.random.default_rng(0).logistic(size=1 << 20).astype(np.float32)

    def count(_):
        histogram = quantscope.Histogram()
        for _ in range(1000):
            histogram.add(values)

    with ThreadPoolExecutor(threads) as pool:
        began = time.perf_counter()
        list(pool.map(count, range(threads)))
    return threads * 1000 * values.size / (time.perf_counter() - began) / 1e9


def main():
    columns = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), times)
            columns.append(time_jobs(folder))
    print("| Job | 1,000 tensors, samples or dumps | 10,000 |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")
    print("\n| Start-up | Time and memory |\n|---|---|")
    for name, words in {
        "`quantscope --help`": ["quantscope", "--help"],
        "`quantscope calibrate --help`": ["quantscope", "calibrate", "--help"],
        "`import quantscope`": [sys.executable, "-c", "import quantscope"],
        "`scripts/run true`": [EXAMPLE.parents[1] / "scripts" / "run", "true"],
    }.items():
        print(f"| {name} | {measure('.', *words)} |")
    print(
        f"\nOne Python thread counts {counting_rate(1):.1f} G values/s, two {counting_rate(2):.1f}."
    )


if __name__ == "__main__":
    main()
