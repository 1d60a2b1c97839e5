"""Whole jobs through the command and Python, at the usual size and at ten times that."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import quantscope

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
    return f"{seconds:.2g} s, {kilobytes / 1024:.0f} MB"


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


def time_jobs(folder):
    nets = [f"--{net}={EXAMPLE / net}.pb" for net in ("init_net", "predict_net")]
    calibrate = ["quantscope", "calibrate", *nets, "--data=data.npz", "--output_dir=out"]
    in_python = (
        "import quantscope; d = quantscope.read_dump('a.json'); d.choose(); d.write('c.json')"
    )
    jobs = {
        "`qparams` of a JSON dump": ["quantscope", "qparams", "a.json"],
        "`qparams` of a text dump": ["quantscope", "qparams", "a.txt"],
        "`merge` of two": ["quantscope", "merge", "a.json", "b.json", "--output=c.json"],
        "`report`": ["quantscope", "report", "a.json", "--output=report.html"],
        "Python: read, choose `l2`, write": [sys.executable, "-c", in_python],
        "`calibrate --noint8`": [*calibrate, "--noint8"],
        "`calibrate`": calibrate,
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
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            write_inputs(Path(folder), times)
            columns.append(time_jobs(folder))
    print("| Job | 1,000 tensors or samples | 10,000 |\n|---|---|---|")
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
