"""Takes the example net to int8 for Caffe2 and for ONNX Runtime, and compares it with float.

run.py OUTPUT_FOLDER
"""

from __future__ import annotations

import logging
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

logging.disable(logging.WARNING)  # Caffe2 announces on import that it has no GPU.
import quantscope  # noqa: E402
from caffe2.proto import caffe2_pb2  # noqa: E402
from caffe2.python import core, utils, workspace  # noqa: E402
from quantscope import dnnlowp  # noqa: E402

HERE = Path(__file__).parent


def read_net(path: Path) -> Any:
    return caffe2_pb2.NetDef.FromString(path.read_bytes())


def create(init_net: Any, net: Any) -> None:
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init_net)
    workspace.CreateBlob("image")
    workspace.CreateNet(net)


def in_caffe2(net: Any) -> Callable[[Any], Any]:
    def predict(images: Any) -> Any:
        workspace.FeedBlob("image", images)
        workspace.RunNet(net.name)
        return workspace.FetchBlob("logits")

    return predict


def in_onnx_runtime(model: bytes | None) -> Callable[[Any], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return lambda images: session.run(None, {"image": images})[0]


def score(title: str, predict: Callable[[Any], Any]) -> None:
    data = np.load(HERE / "evaluation.npz")
    answers, seconds = [], []
    for batch in np.split(data["image"], 20):
        began = time.perf_counter()
        logits = predict(batch)
        seconds.append(time.perf_counter() - began)
        answers += list(logits.argmax(axis=1))
    accuracy = np.mean(answers == data["label"])
    print(f"{title:<34} accuracy {accuracy:.1%}, {1e3 * np.median(seconds):.2f} ms a batch")


def dnnlowp_twin(net: Any) -> Any:
    """The same operators on the int8 engine, between a Quantize and a Dequantize."""
    ops = [core.CreateOperator("Quantize", "image", "image_int8")]
    ops += caffe2_pb2.NetDef.FromString(net.SerializeToString()).op
    ops += [core.CreateOperator("Dequantize", "logits_int8", "logits")]
    ops[1].input[0], ops[-2].output[0] = "image_int8", "logits_int8"
    for op in ops:
        op.engine = "DNNLOWP"
        # 8-bit weights saturate on CPUs without VNNI.
        op.arg.append(utils.MakeArgument("weight_precision", 7))
    return caffe2_pb2.NetDef(name="twin", op=ops)


def main() -> None:
    output = Path(sys.argv[1])
    files = {"init_net": "init_net.pb", "predict_net": "predict_net.pb", "data": "calibration.npz"}
    flags = [f"--{flag}={HERE / file}" for flag, file in files.items()]
    subprocess.run(["quantscope", "calibrate", *flags, f"--output_dir={output}"], check=True)
    print()

    flags = ["--caffe2_log_level=3", "--caffe2_dnnlowp_activation_quantization_kind=l2"]
    workspace.GlobalInit(["caffe2", *flags])
    init_net, net = read_net(HERE / "init_net.pb"), read_net(HERE / "predict_net.pb")
    create(init_net, net)
    score("Caffe2, float", in_caffe2(net))

    batches = np.split(np.load(HERE / "calibration.npz")["image"], 8)
    (output / "observed.json").unlink(missing_ok=True)  # Or it would be kept under another name.
    with quantscope.observe(net, output / "observed.json"):
        for batch in batches:
            workspace.FeedBlob("image", batch)
            workspace.RunNet(net.name)
    create(init_net, twin := dnnlowp_twin(net))
    dnnlowp.AddRegisterQuantizationParamsWithHistogramObserver(twin.name, output / "observed.json")
    score("Caffe2, int8 registered on a twin", in_caffe2(twin))

    create(read_net(output / "int8_init_net.pb"), int8 := read_net(output / "int8_predict_net.pb"))
    score("Caffe2, int8 from calibrate", in_caffe2(int8))

    result = quantscope.calibrate(init_net, net, batches, output / "onnx", target="onnx")
    score("ONNX Runtime, float", in_onnx_runtime(result.float_model))
    score("ONNX Runtime, int8 from calibrate", in_onnx_runtime(result.model))


if __name__ == "__main__":
    main()
