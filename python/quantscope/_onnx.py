"""ONNX import through Caffe2's own backend.

That backend stops at opset 9, and passes on attributes it does not know, which silently changes
results. So each node is first restated as opset 9 would have it, and refused if it cannot be.
"""

from __future__ import annotations

import os
from collections import defaultdict
from typing import Any

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError("quantscope.from_onnx needs ONNX: pip install 'onnx==1.12.*'") from error
import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python.onnx.backend import Caffe2Backend
from caffe2.python.utils import MakeArgument
from google.protobuf.message import DecodeError

OPSETS = range(7, 24)
_BACKEND_OPSET = 9

_WINDOW = "auto_pad kernel_shape pads strides"
_PLAIN = """Abs Add Ceil Cos Div Erf Exp Floor GlobalAveragePool GlobalMaxPool HardSwish Identity
    Log MatMul Max Min Mul Neg PRelu Reciprocal Relu Reshape Shape Sigmoid Sin Softplus Softsign
    Sqrt Sub Sum Tanh Gelu"""
# The operators that can be taken, with the attributes that carry over.
_ATTRIBUTES = {
    **dict.fromkeys(_PLAIN.split(), ""),
    **dict.fromkeys(["Concat", "Flatten", "Gather", "LogSoftmax", "Softmax"], "axis"),
    **dict.fromkeys(["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"], "axes keepdims"),
    "AveragePool": f"{_WINDOW} ceil_mode count_include_pad",
    "BatchNormalization": "epsilon momentum",
    "Cast": "to",
    "Clip": "min max",
    "Conv": f"{_WINDOW} dilations group",
    "ConvTranspose": "kernel_shape pads strides group output_padding",
    "Dropout": "ratio seed",
    "Elu": "alpha",
    "Gemm": "alpha beta transA transB",
    "HardSigmoid": "alpha beta",
    "InstanceNormalization": "epsilon",
    "LRN": "alpha beta bias size",
    "LeakyRelu": "alpha",
    "MaxPool": f"{_WINDOW} ceil_mode",
    "Pad": "mode pads value",
    "Resize": "scales coordinate_transformation_mode nearest_mode cubic_coeff_a",
    "Slice": "axes ends starts",
    "Split": "axis split num_outputs",
    "Squeeze": "axes",
    "Transpose": "perm",
    "Unsqueeze": "axes",
    "Upsample": "scales",
}
# Former attributes that later opsets pass as the inputs after the first.
_OPERANDS = {
    **dict.fromkeys(["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"], "axes"),
    "Clip": "min max",
    "Dropout": "ratio training_mode",
    "Pad": "pads value axes",
    "Resize": "roi scales sizes",
    "Slice": "starts ends axes steps",
    "Split": "split",
    "Squeeze": "axes",
    "Unsqueeze": "axes",
    "Upsample": "scales",
}
# Values at which an attribute that does not carry over changes nothing.
_NEUTRAL: dict[str, Any] = {
    "allowzero": 0,
    "antialias": 0,
    "approximate": b"none",
    "auto_pad": b"NOTSET",
    "dilations": 1,
    "exclude_outside": 0,
    "extrapolation_value": 0,
    "keep_aspect_ratio_policy": b"stretch",
    "mode": b"nearest",
    "noop_with_empty_axes": 0,
    "saturate": 1,
    "spatial": 1,
    "start": 0,
    "steps": 1,
    "storage_order": 0,
    "training_mode": 0,
}
# Caffe2's legacy_pad.
_PAD_SAME, _PAD_CEIL = 2, 3


class _Unsupported(Exception):
    """Says what about a node cannot be taken."""


class _Translator:
    def __init__(self, model: onnx.ModelProto, opset: int) -> None:
        self.opset = opset
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        graph = _with_shapes(model)
        self.ranks = {
            info.name: len(info.type.tensor_type.shape.dim)
            for info in (*graph.input, *graph.value_info, *graph.output)
            if info.type.tensor_type.HasField("shape")
        }
        self.ops: list[caffe2_pb2.OperatorDef] = []
        Caffe2Backend._dummy_name.reset(Caffe2Backend._all_names_in_graph(graph))

    def add(self, node: onnx.NodeProto) -> None:
        if node.domain not in ("", "ai.onnx"):
            raise _Unsupported(f"domain {node.domain}")
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            self.constants[node.output[0]] = attributes["value"]
            return
        if node.op_type not in _ATTRIBUTES:
            raise _Unsupported
        if node.op_type == "Identity" and node.input[0] in self.constants:
            self.constants[node.output[0]] = self.constants[node.input[0]]
            return
        inputs = self._lift_operands(node, attributes)
        self._check(node, inputs, attributes)
        outputs = [name for name in node.output if name]
        restate = getattr(self, f"_restate_{node.op_type}", self._emit)
        first = len(self.ops)
        restate(node.op_type, inputs, outputs, **attributes)
        for op in self.ops[first:]:
            # Caffe2 demands a kernel size of a global pool with "Pool" in its name.
            op.name = node.name.replace("Pool", "pool")

    def _lift_operands(self, node: onnx.NodeProto, attributes: dict[str, Any]) -> list[str]:
        """Turns constant inputs back into attributes, and returns the other inputs."""
        if node.op_type not in _OPERANDS:
            return [name for name in node.input if name]
        roles = _OPERANDS[
            "Upsample" if node.op_type == "Resize" and self.opset == 10 else node.op_type
        ]
        for role, name in zip(roles.split(), node.input[1:]):
            if name and name not in self.constants:
                raise _Unsupported(f"{role} computed at run time")
            if name and (value := numpy_helper.to_array(self.constants[name])).size:
                attributes[role] = (
                    value.item() if role in ("min", "max", "value") else value.tolist()
                )
        return [node.input[0]]

    def _check(self, node: onnx.NodeProto, inputs: list[str], attributes: dict[str, Any]) -> None:
        """Drops the attributes that change nothing, and counts axes from the front."""
        shape = self.constants.get(inputs[1]) if node.op_type == "Reshape" else None
        if shape is not None and numpy_helper.to_array(shape).all():
            attributes.pop("allowzero", None)
        for name, value in list(attributes.items()):
            values = value if isinstance(value, list) else [value]
            if all(each == _NEUTRAL.get(name) for each in values):
                del attributes[name]
            elif name not in _ATTRIBUTES[node.op_type].split():
                raise _Unsupported(
                    f"{name}={value.decode() if isinstance(value, bytes) else value}"
                )
            elif name in ("axis", "axes") and min(values) < 0 and inputs[0] in self.ranks:
                rank = self.ranks[inputs[0]] + (len(values) if node.op_type == "Unsqueeze" else 0)
                axes = [each % rank for each in values]
                attributes[name] = axes if name == "axes" else axes[0]
        if node.op_type != "Split" and any(node.output[1:]) and node.op_type != "Dropout":
            raise _Unsupported("more than one output")

    def _emit(self, kind: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        known = [_describe(name, self.constants[name]) for name in inputs if name in self.constants]
        context = onnx.ModelProto(graph=onnx.GraphProto(value_info=known))
        node = helper.make_node(kind, inputs, outputs, **attributes)
        opset = _BACKEND_OPSET - 1 if kind == "Upsample" else _BACKEND_OPSET
        try:
            translated = Caffe2Backend._onnx_node_to_caffe2_op(context, context, node, opset)
        except (RuntimeError, ValueError) as error:
            raise _Unsupported(str(error).splitlines()[0]) from error
        self.ops += [*translated.init_ops, *translated.ops]

    def _restate_window(
        self, kind: str, inputs: list[str], outputs: list[str], **given: Any
    ) -> None:
        auto_pad, ceil_mode = given.pop("auto_pad", b"VALID"), given.pop("ceil_mode", 0)
        pads = given.get("pads", [])
        even = pads[: len(pads) // 2] == pads[len(pads) // 2 :]
        if auto_pad == b"SAME_LOWER" or (auto_pad == b"SAME_UPPER" and "dilations" in given):
            raise _Unsupported(f"auto_pad={auto_pad.decode()}")
        if ceil_mode and (given.get("count_include_pad") or not even):
            raise _Unsupported("ceil_mode=1 with such padding")
        if "kernel_shape" not in given and inputs[1] in self.constants:
            given["kernel_shape"] = list(self.constants[inputs[1]].dims[2:])
        self._emit(kind, inputs, outputs, **given)
        if auto_pad == b"SAME_UPPER" or ceil_mode:
            legacy_pad = _PAD_SAME if auto_pad == b"SAME_UPPER" else _PAD_CEIL
            self.ops[-1].arg.append(MakeArgument("legacy_pad", legacy_pad))

    _restate_Conv = _restate_ConvTranspose = _restate_MaxPool = _restate_AveragePool = (
        _restate_window
    )

    def _restate_Softmax(
        self, kind: str, inputs: list[str], outputs: list[str], **given: Any
    ) -> None:
        # From opset 13 it works along one axis. Before, and in Caffe2, also along all after it.
        axis = given.get("axis", -1 if self.opset >= 13 else 1)
        rank = self.ranks.get(inputs[0], 0)
        if self.opset < 13 or axis in (-1, rank - 1):
            return self._emit(kind, inputs, outputs, axis=axis)
        if not 0 <= axis < rank:
            raise _Unsupported("an input of unknown rank")
        swap = list(range(rank))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        swapped, result = Caffe2Backend.dummy_name(), Caffe2Backend.dummy_name()
        self._emit("Transpose", inputs, [swapped], perm=swap)
        self._emit(kind, [swapped], [result], axis=-1)
        self._emit("Transpose", [result], outputs, perm=swap)

    _restate_LogSoftmax = _restate_Softmax

    def _restate_Resize(
        self, kind: str, inputs: list[str], outputs: list[str], **given: Any
    ) -> None:
        scales = given.get("scales", [])
        if scales[:2] != [1, 1] or len(scales) != 4 or any(scale % 1 for scale in scales):
            raise _Unsupported("scales other than whole numbers for height and width")
        # Under whole scales, these all repeat each pixel.
        sampling = given.get("coordinate_transformation_mode", b"half_pixel")
        rounding = given.get("nearest_mode", b"round_prefer_floor")
        centred = sampling in (b"half_pixel", b"pytorch_half_pixel") and b"round" in rounding
        if not centred and (sampling, rounding) != (b"asymmetric", b"floor"):
            raise _Unsupported(f"{sampling.decode()} sampling with {rounding.decode()}")
        self._emit("Upsample", inputs, outputs, scales=scales)

    def _restate_ReduceMean(
        self, kind: str, inputs: list[str], outputs: list[str], **given: Any
    ) -> None:
        # A pool can run in int8.
        if (
            self.ranks.get(inputs[0]) == 4
            and sorted(given.get("axes", [])) == [2, 3]
            and given.get("keepdims", 1)
        ):
            return self._emit("GlobalAveragePool", inputs, outputs)
        self._emit(kind, inputs, outputs, **given)

    def _restate_HardSwish(self, kind: str, inputs: list[str], outputs: list[str]) -> None:
        gate = Caffe2Backend.dummy_name()
        self._emit("HardSigmoid", inputs, [gate], alpha=1 / 6, beta=0.5)
        self._emit("Mul", [inputs[0], gate], outputs)

    def _restate_Dropout(self, kind: str, inputs: list[str], outputs: list[str], **_: Any) -> None:
        self._emit("Identity", inputs, outputs[:1])

    def _restate_Split(
        self, kind: str, inputs: list[str], outputs: list[str], **given: Any
    ) -> None:
        self._emit(kind, inputs, outputs, axis=given.get("axis", 0), split=given.get("split"))

    def _restate_Slice(
        self, kind: str, inputs: list[str], outputs: list[str], **given: Any
    ) -> None:
        # Caffe2 slices one axis at a time.
        cuts = list(
            zip(given.get("axes", range(len(given["starts"]))), given["starts"], given["ends"])
        )
        names = [*inputs, *(Caffe2Backend.dummy_name() for _ in cuts[1:]), *outputs]
        for (axis, start, end), source, result in zip(cuts, names, names[1:]):
            self._emit(kind, [source], [result], axes=[axis], starts=[start], ends=[end])

    def _restate_Gemm(self, kind: str, inputs: list[str], outputs: list[str], **given: Any) -> None:
        if len(inputs) == 2 and inputs[1] in self.constants:
            rows = self.constants[inputs[1]].dims[0 if given.get("transB") else 1]
            inputs = [*inputs, Caffe2Backend.dummy_name()]
            self.constants[inputs[2]] = numpy_helper.from_array(np.zeros(rows, np.float32))
        self._emit(kind, inputs, outputs, **given)


def _describe(name: str, tensor: onnx.TensorProto) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)


def _with_shapes(model: onnx.ModelProto) -> onnx.GraphProto:
    """The graph with inferred shapes, and without its weights, which inference would copy."""
    graph = model.graph
    light = onnx.GraphProto(
        node=graph.node,
        input=[*graph.input, *(_describe(tensor.name, tensor) for tensor in graph.initializer)],
        output=graph.output,
        value_info=graph.value_info,
        initializer=[tensor for tensor in graph.initializer if len(tensor.dims) <= 1],
    )
    try:
        return onnx.shape_inference.infer_shapes(
            helper.make_model(light, opset_imports=model.opset_import)
        ).graph
    except onnx.shape_inference.InferenceError:
        return light


def _add_fill(net: caffe2_pb2.NetDef, name: str, tensor: onnx.TensorProto) -> None:
    if tensor.data_type != onnx.TensorProto.FLOAT:
        net.op.append(Caffe2Backend._create_tensor_filling_op(tensor, name))
        return
    op = net.op.add(type="GivenTensorFill", output=[name])
    op.arg.add(name="shape", ints=tensor.dims)
    # On the wire, packed floats are bytes under another tag. That spares a Python object each.
    as_bytes = caffe2_pb2.Argument(s=numpy_helper.to_array(tensor).tobytes()).SerializeToString()
    floats_tag = caffe2_pb2.Argument.FLOATS_FIELD_NUMBER << 3 | 2
    op.arg.add(name="values").MergeFromString(bytes([floats_tag]) + as_bytes[1:])


def from_onnx(path: str | os.PathLike[str]) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.NetDef]:
    """Reads an ONNX file as Caffe2's (init_net, predict_net), with the same blob names.

    Raises ValueError, listing every operator that cannot be taken and why.
    """
    try:
        model = onnx.load(os.fspath(path))
    except DecodeError as error:
        raise ValueError(f"{path}: not an ONNX model") from error
    opsets = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    if not opsets or not model.graph.output:
        raise ValueError(f"{path}: not an ONNX model")
    problems = (
        [] if opsets[0] in OPSETS else [f"opset {opsets[0]} (only {OPSETS[0]} to {OPSETS[-1]})"]
    )

    translator = _Translator(model, opsets[0])
    refused = defaultdict(list)
    for node in model.graph.node:
        try:
            translator.add(node)
        except _Unsupported as why:
            kind = f"{node.op_type} with {why}" if why.args else node.op_type
            refused[kind].append(node.name or node.output[0])
    for kind, names in refused.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        problems.append(f"{kind} ('{names[0]}'{more})")
    if problems:
        raise ValueError(f"{path}: Caffe2 cannot take {'; '.join(problems)}")

    outputs = [info.name for info in model.graph.output]
    read = {name for op in translator.ops for name in op.input}.union(outputs)
    weights = {name: tensor for name, tensor in translator.constants.items() if name in read}
    inputs = [info.name for info in model.graph.input if info.name not in translator.constants]
    name = model.graph.name or "onnx"
    init_net = caffe2_pb2.NetDef(name=f"{name}_init")
    for blob, tensor in weights.items():
        _add_fill(init_net, blob, tensor)
    predict_net = caffe2_pb2.NetDef(
        name=name, op=translator.ops, external_input=[*inputs, *weights], external_output=outputs
    )
    return init_net, predict_net
