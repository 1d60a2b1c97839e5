"""Pretrained ONNX models in int8, beside the quantizers of ONNX Runtime and NNCF.

    onnx_models.py PHOTOS SENTENCES [MODEL...]

PHOTOS is a folder of JPEG files, and SENTENCES a CSV file with a sentence in its first column. Each
tool has its own process and all the cores. The results run in stock ONNX Runtime on one thread, as
the processor is and again held to AVX2. Files are kept in build/onnx-models, and an export or a
peer's result that is already there is used again. TOOLS in the environment picks some of the tools.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build"
TUNED_ON = "resnet18 mobilenetv2 mobilenetv3 efficientnet_b0 convnext_atto deit_tiny minilm"
UNSEEN = "resnet50 vit_base distilbert detr"
TEXT = {"minilm", "distilbert"}

# A child's peak memory starts at its parent's, so the parent must be small.
MEASURE = """import json, resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([time.perf_counter() - began, peak / 1024]))"""


def run(folder, *words, **variables):
    ours = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    environment.update(variables, NNCF_CI="1")  # That turns NNCF's telemetry off.
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().splitlines()[-1])
    return done.stdout


def peer(script, *arguments):
    return os.environ["PEERS_PYTHON"], HERE / script, *arguments


def quantize(folder, tool):
    """Its seconds and megabytes."""
    cost = folder / f"{tool}.json"
    if tool == "quantscope":
        flags = "--model=float.onnx", "--data=calibration.npz", "--output_dir=."
        cost.write_text(run(folder, sys.executable, "-c", MEASURE, tool, "calibrate", *flags))
        (folder / "int8.onnx").replace(folder / f"{tool}.onnx")
    elif not cost.exists():
        cost.write_text(run(folder, sys.executable, "-c", MEASURE, *peer("onnx_tools.py", tool)))
    return json.loads(cost.read_text())


def describe(folder, tool):
    seconds, megabytes = quantize(folder, tool)
    score = peer("onnx_tools.py", "score", f"{tool}.onnx")
    hider = str(BUILD / "release" / "lib" / "libhide_avx512.so")
    native = avx2 = json.loads(run(folder, *score))
    if "avx512" in Path("/proc/cpuinfo").read_text():
        avx2 = json.loads(run(folder, *score, LD_PRELOAD=hider))
    size = (folder / f"{tool}.onnx").stat().st_size
    share = size / sum(file.stat().st_size for file in folder.glob("float.onnx*"))
    accuracy = f"{native['sqnr']:.1f} | {avx2['sqnr']:.1f}"
    speed = f"{native['speedup']:.2f} | {avx2['speedup']:.2f}"
    return f"{accuracy} | {speed} | {share:.0%} | {seconds:.1f} | {megabytes:.0f}"


def main():
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    photos, sentences = (Path(name).resolve() for name in sys.argv[1:3])
    print("| Model | Tool | SQNR, dB | AVX2 | Speed-up | AVX2 | Size | Seconds | Peak MB |")
    print("|---|---|---|---|---|---|---|---|---|")
    for model in sys.argv[3:] or f"{TUNED_ON} {UNSEEN}".split():
        folder = BUILD / "onnx-models" / model
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "float.onnx").exists():
            run(folder, *peer("onnx_exports.py", model, sentences if model in TEXT else photos))
        for tool in os.environ.get("TOOLS", "quantscope ort_percentile ort_dynamic nncf").split():
            if tool == "ort_dynamic" and model not in {*TEXT, "deit_tiny", "vit_base"}:
                continue
            try:
                print(f"| {model} | {tool} | {describe(folder, tool)} |", flush=True)
            except RuntimeError as error:
                print(f"| {model} | {tool} | failed: {error} |", flush=True)


if __name__ == "__main__":
    main()
