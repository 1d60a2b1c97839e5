"""Fits the coefficients of convert/onnx/cost.cc to ONNX Runtime on this processor.

Each line gives nanoseconds for each call, product, input and output element, by least squares on
the relative error, and the share of the cases that the fit predicts to within 25%.
"""

import itertools
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
TERMS = ["call", "product", "input", "output"]


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def nanoseconds(nodes, inputs, constants):
    """The least time of each kernel that the nodes become, by type."""
    constants = {**constants, "scale": np.float32(0.05), "zero": np.uint8(128)}
    graph = helper.make_graph(
        nodes,
        "case",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, x.shape) for n, x in inputs.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = ort.InferenceSession(model.SerializeToString(), options)
        for _ in range(8):
            session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    times = defaultdict(list)
    for event in events:
        if event["name"].endswith("_kernel_time"):
            times[event["args"]["op_name"]].append(1000 * event["dur"])
    return {kernel: min(all_runs) for kernel, all_runs in times.items()}


def rounded(source, result):
    return [
        helper.make_node("QuantizeLinear", [source, "scale", "zero"], [f"{result}8"]),
        helper.make_node("DequantizeLinear", [f"{result}8", "scale", "zero"], [result]),
    ]


def both_precisions(kind, inputs, weight=None, rounds_result=True, **attributes):
    operands = [*inputs, *([] if weight is None else ["w"])]
    constants = {} if weight is None else {"w": weight}
    times = nanoseconds([helper.make_node(kind, operands, ["y"], **attributes)], inputs, constants)
    nodes = [node for name in inputs for node in rounded(name, f"{name}q")]
    if weight is not None:
        axis = int(kind == "MatMul")
        constants = {"w": weight.astype(np.int8), "s": np.ones(weight.shape[axis], np.float32)}
        nodes.append(helper.make_node("DequantizeLinear", ["w", "s"], ["wq"], axis=axis))
    result = "z" if rounds_result else "y"
    nodes.append(helper.make_node(kind, [f"{name}q" for name in operands], [result], **attributes))
    nodes += rounded("z", "y") if rounds_result else []
    return times, nanoseconds(nodes, inputs, constants)


def cases():
    """Yields (name, products, inputs, outputs, nanoseconds)."""
    sizes = [(112, 16), (56, 24), (56, 64), (28, 40), (28, 128), (14, 96), (14, 256), (7, 512)]
    for (side, channels), (kernel, depthwise) in itertools.product(
        sizes, [(1, False), (3, False), (3, True), (5, True), (7, True)]
    ):
        for widening in [1] if kernel > 1 else [0.5, 1, 4]:
            wide = channels * (4 if depthwise else 1)
            rows, x = int(wide * widening), normal(1, wide, side, side)
            weight = normal(rows, 1 if depthwise else wide, kernel, kernel)
            shape = {"group": wide if depthwise else 1, "pads": [kernel // 2] * 4}
            exact, int8 = both_precisions("Conv", {"x": x}, weight, **shape)
            size = side * side * weight.size, x.size, side * side * rows
            name = "depthwise" if depthwise else "conv"
            yield f"float {name}", *size, exact["Conv"]
            yield f"int8 {name}", *size, int8["QLinearConv"]
            if depthwise and kernel == 3:
                yield "reorder", 0, 0, x.size, exact["ReorderOutput"]
                yield "quantize", 0, 0, x.size, int8["QuantizeLinear"]
                yield "dequantize", 0, 0, x.size, int8["DequantizeLinear"]
                exact, int8 = both_precisions("Add", {"x": x, "v": x})
                yield "float add", 0, 0, x.size, exact["Add"]
                yield "int8 add", 0, 0, x.size, int8["QLinearAdd"]
                exact, _ = both_precisions("MaxPool", {"x": x}, kernel_shape=[3, 3])
                yield "float pool", 9 * x.size, 0, 0, exact["MaxPool"]
                for kind in ("Sigmoid", "Gelu"):
                    times = nanoseconds([helper.make_node(kind, ["x"], ["y"])], {"x": x}, {})
                    yield "function", 0, 0, x.size, times[kind]
    for (kernel, stride), rows in itertools.product([(3, 2), (4, 4), (7, 2), (16, 16)], [16, 64]):
        x, weight = normal(1, 3, 224, 224), normal(rows, 3, kernel, kernel)
        exact, int8 = both_precisions("Conv", {"x": x}, weight, strides=[stride] * 2)
        positions = ((224 - kernel) // stride + 1) ** 2
        size = positions * weight.size, positions * 3 * kernel * kernel, positions * rows
        yield "float thin conv", *size, exact["Conv"]
        yield "int8 thin conv", *size, int8["QLinearConv"]
    for items, columns, rows in itertools.product([32, 197, 640], [64, 384, 1536], [64, 384, 1536]):
        x, weight = normal(2, items // 2, columns), normal(columns, rows)
        exact, int8 = both_precisions("MatMul", {"x": x}, weight, rounds_result=False)
        size = x.size * rows, x.size, x.size // columns * rows
        yield "float fc", *size, exact["MatMul"]
        yield "int8 fc", *size, int8["MatMulIntegerToFloat"]
    for tokens, width in itertools.product([32, 128, 197, 512], [32, 64]):
        for left, right in ((width, tokens), (tokens, width)):
            pair = {"x": normal(12, tokens, left), "v": normal(12, left, right)}
            exact, int8 = both_precisions("MatMul", pair, rounds_result=False)
            size = pair["x"].size * right, pair["x"].size + pair["v"].size, 12 * tokens * right
            yield "float matmul", *size, exact["MatMul"]
            yield "int8 matmul", *size, int8["MatMulIntegerToFloat"]


def fit(terms, times):
    """Least squares, dropping any term that would come out negative."""
    used = terms.any(axis=0)
    while True:
        coefficients = np.zeros(len(used))
        coefficients[used] = np.linalg.lstsq(terms[:, used] / times[:, None], times / times)[0]
        if coefficients.min() >= 0:
            return coefficients
        used[coefficients.argmin()] = False


def main():
    measured = defaultdict(list)
    for name, *numbers in cases():
        measured[name].append([1, *numbers])
    print(f"| Kernel | {' | '.join(TERMS)} | Within 25% |\n|---|---|---|---|---|---|")
    for name, rows in measured.items():
        terms, times = np.array(rows, float)[:, :-1], np.array(rows, float)[:, -1]
        coefficients = fit(terms, times)
        close = np.mean(abs(terms @ coefficients / times - 1) < 0.25)
        print(f"| {name} | {' | '.join(f'{c:.3g}' for c in coefficients)} | {close:.0%} |")


if __name__ == "__main__":
    main()
