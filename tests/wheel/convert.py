"""convert.py [MODULE...]: imports those in order, and converts what write_inputs.py wrote."""

import importlib
import sys
from pathlib import Path

modules = {name: importlib.import_module(name) for name in sys.argv[1:]}

import numpy as np  # noqa: E402
import quantscope  # noqa: E402

x = np.load("data.npz")["x"]
result = quantscope.calibrate_onnx("model.onnx", np.split(x, 8))
assert result.sqnr_db > 30, result.summary
assert b"QuantizeLinear" in result.model
assert result.model == Path("out/int8.onnx").read_bytes()  # The command wrote that.
try:
    quantscope.calibrate_onnx("model.onnx", [x[:, :3]])
except quantscope.Error as error:
    assert "[any, 256]" in str(error)
else:
    raise AssertionError("an input of the wrong shape was taken")

if "onnxruntime" in modules:
    sessions = map(modules["onnxruntime"].InferenceSession, ("model.onnx", result.model))
    expected, actual = (session.run(None, {"x": x})[0] for session in sessions)
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)
if "torch" in modules:
    tensor = modules["torch"].from_numpy(x)
    assert np.allclose(tensor @ tensor.T, x @ x.T, atol=1e-3)
