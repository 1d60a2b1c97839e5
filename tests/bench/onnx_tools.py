"""One job of onnx_models.py, in its model's folder: onnx_tools.py TOOL, or score FILE."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def feeds(name):
    """One photo or ten sentences at a time."""
    arrays = dict(np.load(f"{name}.npz"))
    step = 1 if "x" in arrays else 10
    starts = range(0, len(next(iter(arrays.values()))), step)
    return [{key: array[i : i + step] for key, array in arrays.items()} for i in starts]


def float_model():
    """The model in an opset with per-channel scales, and whether it has attention."""
    model = onnx.load("float.onnx")
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    return model, [node.op_type for node in model.graph.node].count("Softmax") > 1


def ort_percentile():
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = feeds("calibration")

        def __len__(self):
            return len(self.batches)

        def set_range(self, start_index, end_index):
            self.rest = iter(self.batches[start_index:end_index])

        def get_next(self):
            return next(self.rest, None)

    model, has_attention = float_model()
    quantization.quantize_static(
        model,
        "ort_percentile.onnx",
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod.Percentile,
        op_types_to_quantize=["Conv", "Gemm", "MatMul"] if has_attention else None,
        extra_options={"CalibStridedMinMax": 5},  # Or it holds every activation of every sample.
    )


def ort_dynamic():
    from onnxruntime import quantization

    model, _ = float_model()
    model.graph.ClearField("value_info")
    quantization.quantize_dynamic(model, "ort_dynamic.onnx", ["Gemm", "MatMul"], per_channel=True)


def nncf():
    import nncf

    (model, has_attention), batches = float_model(), feeds("calibration")
    options = {"model_type": nncf.ModelType.TRANSFORMER} if has_attention else {}
    options.update(preset=nncf.QuantizationPreset.MIXED, subset_size=len(batches))
    onnx.save(nncf.quantize(model, nncf.Dataset(batches), **options), "nncf.onnx")


def score(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    exact, rounded = (onnxruntime.InferenceSession(name, options) for name in ("float.onnx", file))
    batches = feeds("evaluation")

    def results(session):
        """Without the padding of sentences."""
        pairs = [(session.run(None, batch)[0], batch.get("attention_mask")) for batch in batches]
        return np.concatenate(
            [y if mask is None or y.ndim < 3 else y[mask > 0] for y, mask in pairs]
        )

    if not Path("expected.npy").exists():
        np.save("expected.npy", results(exact).astype(np.float64))
    expected = np.load("expected.npy")
    sqnr = 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(results(rounded) - expected))

    least = {exact: np.inf, rounded: np.inf}
    for session in [exact, exact, rounded, rounded] * 10:
        began = time.perf_counter()
        session.run(None, batches[0])
        least[session] = min(least[session], time.perf_counter() - began)
    print(json.dumps({"sqnr": sqnr, "speedup": least[exact] / least[rounded]}))


{job.__name__: job for job in (ort_percentile, ort_dynamic, nncf, score)}[sys.argv[1]](
    *sys.argv[2:]
)
