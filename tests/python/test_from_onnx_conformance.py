"""ONNX's own node tests, through from_onnx: each is refused on import, or else is right."""

from pathlib import Path

import numpy as np
import pytest
import quantscope
from caffe2.python import workspace

onnx = pytest.importorskip("onnx")
numpy_helper = pytest.importorskip("onnx.numpy_helper")

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


def tensors(case, role, values):
    return {
        value.name: onnx.load_tensor(str(case / f"test_data_set_0/{role}_{index}.pb"))
        for index, value in enumerate(values)
    }


def is_taken(case, scratch, constant_operands, from_onnx=quantscope.from_onnx):
    """Whether the case imports. If it does, it must give the expected outputs."""
    model = onnx.load(str(case / "model.onnx"))
    graph = model.graph
    plain = all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output])
    inputs = tensors(case, "input", graph.input) if plain else {}
    for name in list(inputs)[1:] if constant_operands else []:
        graph.initializer.append(inputs.pop(name))
        graph.initializer[-1].name = name
    onnx.save(model, str(scratch))
    try:
        init_net, predict_net = from_onnx(scratch)
    except ValueError as error:
        assert "\n" not in str(error)
        return False

    workspace.ResetWorkspace()
    workspace.RunNetOnce(init_net)
    for name, tensor in inputs.items():
        workspace.FeedBlob(name, numpy_helper.to_array(tensor))
    workspace.RunNetOnce(predict_net)
    for name, tensor in tensors(case, "output", graph.output).items():
        actual, expected = workspace.FetchBlob(name), numpy_helper.to_array(tensor)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), case.name
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5, err_msg=case.name)
    return True


# Real models give weights, axes and bounds as constants, and the node tests give them as inputs.
@pytest.mark.parametrize(("constant_operands", "least"), [(False, 224), (True, 264)])
def test_none_is_wrong_or_fails_later(constant_operands, least, tmp_path):
    cases = sorted(NODE_TESTS.iterdir())
    assert sum(is_taken(case, tmp_path / "m.onnx", constant_operands) for case in cases) >= least
