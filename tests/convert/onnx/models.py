"""Small ONNX models with seeded weights, and stock ONNX Runtime as their judge."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper


class Builder:
    def __init__(self, opset=17, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights = [], [], []

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def input(self, name, *shape, kind=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        self.weights.append(numpy_helper.from_array(values, f"c{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, kind, *operands, **attributes):
        """Operands that are no names become constants."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], f"/{kind}_{name}", **attributes))
        return name

    def linear(self, x, columns=256, rows=256):
        product = self.op("MatMul", x, self.normal(columns, rows) / columns**0.5)
        return self.op("Add", product, self.normal(rows) / 10)

    def conv(self, x, columns=64, rows=64, kernel=3, group=1, **attributes):
        weight = self.normal(rows, columns // group, kernel, kernel)
        attributes = attributes or {"pads": [kernel // 2] * 4}
        return self.op("Conv", x, weight * (2 / weight[0].size) ** 0.5, group=group, **attributes)

    def layer_norm(self, x, scale, shift):
        if self.opset >= 17:
            return self.op("LayerNormalization", x, scale, shift)
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, 2.0), axes=[-1])
        normalized = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, 1e-5)))
        return self.op("Add", self.op("Mul", normalized, scale), shift)

    def finish(self, output, *shape, domains=()):
        declared = helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "net", self.inputs, [declared], self.weights)
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(d, 1) for d in domains),
        ]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def session(model, level=ort.GraphOptimizationLevel.ORT_ENABLE_ALL, saved_as=""):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level, options.optimized_model_filepath = level, saved_as
    return ort.InferenceSession(
        model if isinstance(model, bytes) else model.SerializeToString(), options
    )


def sqnr(model, converted, batch):
    """The lower of what the fused kernels compute and what the file means."""
    batch = batch if isinstance(batch, dict) else {"x": batch}
    expected = session(model).run(None, batch)[0].astype(np.float64)
    levels = ort.GraphOptimizationLevel
    noises = []
    for level in (levels.ORT_ENABLE_ALL, levels.ORT_DISABLE_ALL):
        actual = session(converted, level).run(None, batch)[0]
        assert actual.shape == expected.shape
        noises.append(np.square(actual - expected).sum())
    return 10 * np.log10(np.square(expected).sum() / max(*noises, 1e-30))


def kernels(model):
    """How many nodes of each type are left once ONNX Runtime has fused them."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "fused.onnx")
        session(model, ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, path)
        return Counter(node.op_type for node in onnx.load(path).graph.node)
