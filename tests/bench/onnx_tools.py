"""One job of onnx_models.py, in the Python that has the tool: onnx_tools.py JOB MODEL PHOTOS."""

import contextlib
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

JOB, MODEL, PHOTOS = sys.argv[1:]
BATCH = 5


def batches(name):
    images = np.load(f"{name}.npy", mmap_mode="r")
    return (np.array(images[first : first + BATCH]) for first in range(0, len(images), BATCH))


@contextlib.contextmanager
def measured():
    began = time.perf_counter()
    yield
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    Path("cost.json").write_text(json.dumps([time.perf_counter() - began, megabytes]))


def pretrained():
    import timm
    import torch

    torch.set_grad_enabled(False)
    return timm.create_model(MODEL, pretrained=True).eval()


def export():
    import timm
    import torch
    from PIL import Image

    model = pretrained()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    files = sorted(f for f in Path(PHOTOS).iterdir() if f.suffix.lower() in (".jpg", ".jpeg"))
    for name, chosen in (("calibration", files[::8]), ("evaluation", files[1::2])):
        np.save(name, np.stack([transform(Image.open(f).convert("RGB")) for f in chosen]))
    torch.onnx.export(
        model,
        (torch.from_numpy(next(batches("calibration"))),),
        "float.onnx",
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": {0: "n"}, "y": {0: "n"}},
        dynamo=False,
    )
    return lambda x: model(torch.from_numpy(x)).numpy()


def ours():
    import quantscope
    from caffe2.python import workspace
    from quantscope import from_onnx

    with measured():
        result = quantscope.calibrate(*from_onnx("float.onnx"), batches("calibration"))
    workspace.RunNetOnce(result.init_net)
    workspace.CreateNet(result.predict_net, input_blobs=["x"])

    def predict(x):
        workspace.FeedBlob("x", x)
        workspace.RunNet(result.predict_net.name)
        return workspace.FetchBlob("y")

    return predict


def onnx_runtime(method):
    import onnxruntime
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = [{"x": x} for x in batches("calibration")]  # noqa: RUF012

        def __len__(self):
            return len(self.feeds)

        def set_range(self, start_index, end_index):
            self.rest = iter(self.feeds[start_index:end_index])

        def get_next(self):
            return next(self.rest, None)

    with measured():
        quantization.quantize_static(
            "float.onnx",
            "int8.onnx",
            Reader(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=quantization.CalibrationMethod[method],
            # A batch at a time. Otherwise it holds every activation of every photo.
            extra_options={"CalibStridedMinMax": 1},
        )
    session = onnxruntime.InferenceSession("int8.onnx")
    return lambda x: session.run(None, {"x": x})[0]


def pytorch(variant):
    import torch
    from torch.ao import quantization
    from torch.ao.quantization import quantize_fx

    mapping = quantization.get_default_qconfig_mapping("x86")
    if variant == "8bit":  # The default leaves activations 7 bits, so as not to saturate.
        observer = quantization.HistogramObserver.with_args(reduce_range=False)
        qconfig = quantization.QConfig(observer, quantization.default_per_channel_weight_observer)
        mapping = quantization.QConfigMapping().set_global(qconfig)
    model = pretrained()
    with measured():
        model = quantize_fx.prepare_fx(model, mapping, (torch.zeros(1, 3, 224, 224),))
        for x in batches("calibration"):
            model(torch.from_numpy(x))
        model = quantize_fx.convert_fx(model)
    return lambda x: model(torch.from_numpy(x)).numpy()


tool, *variant = JOB.split("_")
jobs = {"export": export, "quantscope": ours, "ort": onnx_runtime, "pytorch": pytorch}
predict = jobs[tool](*variant)
np.save(JOB, np.concatenate([predict(x) for x in batches("evaluation")]))
