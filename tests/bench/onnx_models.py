"""Pretrained ImageNet models in int8, beside ONNX Runtime's and PyTorch's static quantization.

    onnx_models.py FOLDER_OF_PHOTOS [TIMM_MODEL...]

Every eighth photo calibrates and every second one, none of those, evaluates. Each tool has its own
process and all the cores. Its time runs from the float model and the arrays to the int8 model.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

MODELS = ["resnet18.a1_in1k", "resnet50.a1_in1k", "mobilenetv2_100.ra_in1k"]
TOOLS = ["quantscope", "ort_MinMax", "ort_Percentile", "ort_Entropy", "pytorch_x86", "pytorch_8bit"]


def work(job, model, folder, photos):
    python = sys.executable if job == "quantscope" else os.environ["PEERS_PYTHON"]
    ours = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", *(() if job == "quantscope" else ["PYTHONPATH"]))
    done = subprocess.run(
        [python, Path(__file__).with_name("onnx_tools.py"), job, model, photos],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name not in ours},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{job} failed on {model}:\n{done.stderr}")


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    photos = Path(sys.argv[1]).resolve()
    print("| Model | Tool | Output SQNR, dB | Top-1 agreement, % | Seconds | Peak memory, MB |")
    print("|---|---|---|---|---|---|")
    for model in sys.argv[2:] or MODELS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            work("export", model, folder, photos)
            expected = np.load(folder / "export.npy").astype(np.float64)
            for tool in TOOLS:
                work(tool, model, folder, photos)
                actual = np.load(folder / f"{tool}.npy")
                seconds, megabytes = json.loads((folder / "cost.json").read_text())
                sqnr = 10 * np.log10(np.square(expected).sum() / np.square(expected - actual).sum())
                agreement = 100 * (expected.argmax(1) == actual.argmax(1)).mean()
                figures = f"{sqnr:.1f} | {agreement:.1f} | {seconds:.1f} | {megabytes:.0f}"
                print(f"| {model} | {tool} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
