#include "calibrate/int8/layout.h"

#include <c10/util/accumulate.h>

#include "calibrate/int8/aten.h"
#include "calibrate/int8/operators.h"
#include "calibrate/int8/traits.h"

namespace quantscope::int8 {
namespace {

bool IsChannelsFirst(const Value& value) {
  return value.is_float && !value.is_constant && value.rank() >= 3 && value.rank() <= 5 &&
         value.channel_axis == 1;
}

// A transposition that the user wrote needs no work if the other layout is already there.
Sides SidesOfTransposition(const Graph& graph, const Node& node) {
  const int rank = graph.input(node).rank();
  const std::vector<int> axes = GetInts(node.op, "axes");
  bool to_last = std::ssize(axes) == rank;
  bool to_first = to_last;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    to_last = to_last && axes[TransposedAxis(axis, rank)] == axis;
    to_first = to_first && axes[axis] == TransposedAxis(axis, rank);
  }
  if ((to_last || node.op.type() == "NCHW2NHWC") && IsChannelsFirst(graph.input(node))) {
    return {.inputs = true};
  }
  return {.outputs =
              (to_first || node.op.type() == "NHWC2NCHW") && IsChannelsFirst(graph.output(node))};
}

// Whether a kOther node computes the same on transposed tensors, given the right arguments.
bool IgnoresLayout(const Graph& graph, const Node& node) {
  const Traits traits = TraitsOf(node.op.type());
  const Value& result = graph.output(node);
  if (traits.takes_order) {
    return result.rank() == 4 && !IsChannelsLast(node.op) && node.outputs.size() == 1 &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId value) { return graph.values[value].is_constant; });
  }
  if (node.op.type() == "Split") return node.inputs.size() == 1 && Get(node.op, "add_axis", 0) == 0;
  const bool legacy_broadcast = Get(node.op, "broadcast", 0) != 0;
  return traits.elementwise && std::ranges::all_of(node.inputs, [&](ValueId id) {
           const Value& value = graph.values[id];
           if (value.is_constant) return value.size() == 1;
           return legacy_broadcast ? value.dims == result.dims : value.rank() == result.rank();
         });
}

}  // namespace

Sides TransposableSides(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.empty() || graph.TouchesFrozen(node)) return {};
  const std::string& type = node.op.type();
  if (type == "Transpose" || type == "NCHW2NHWC" || type == "NHWC2NCHW") {
    return SidesOfTransposition(graph, node);
  }
  if (node.kind == Kind::kFC)
    return {.inputs = node.axis == 1 && IsChannelsFirst(graph.input(node))};
  const bool through = IsChannelsFirst(graph.output(node)) &&
                       std::ranges::all_of(node.inputs,
                                           [&](ValueId id) {
                                             const Value& value = graph.values[id];
                                             return value.is_constant || IsChannelsFirst(value);
                                           }) &&
                       (node.kind != Kind::kOther || IgnoresLayout(graph, node));
  return {through, through};
}

int TransposedAxis(int axis, int rank) { return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1; }

at::Tensor AroundChannels(const at::Tensor& tensor, int axis) {
  return tensor.view({c10::multiply_integers(tensor.sizes().slice(0, axis)), tensor.size(axis),
                      c10::multiply_integers(tensor.sizes().slice(axis + 1))});
}

bool RunsChannelsLast(const Graph& graph, const Node& node) {
  return node.transposed || graph.input(node).channel_axis == graph.input(node).rank() - 1;
}

at::Tensor ArrangeMatrix(const Graph& graph, const Node& node, const at::Tensor& matrix) {
  std::vector<int64_t> dims{matrix.size(0), -1};
  if (node.kind == Kind::kFC) {
    if (!node.transposed) return matrix;
    return matrix.view({matrix.size(0), graph.input(node).channels(), -1})
        .transpose(1, 2)
        .reshape(dims);
  }
  dims.insert(dims.end(), node.window.kernel.begin(), node.window.kernel.end());
  return matrix.view(dims).movedim(1, RunsChannelsLast(graph, node) ? -1 : 1).contiguous();
}

std::vector<int64_t> ArrangedColumns(const Graph& graph, const Node& node) {
  const at::Tensor columns = at::arange(node.weight.size(1), at::kLong).unsqueeze(0);
  const at::Tensor arranged = ArrangeMatrix(graph, node, columns).contiguous();
  return {arranged.data_ptr<int64_t>(), arranged.data_ptr<int64_t>() + arranged.numel()};
}

at::Tensor SpreadOverColumns(const Graph& graph, const Node& node, const at::Tensor& by_channel) {
  const int groups = node.window.groups;
  const int64_t repeats = node.weight.size(1) * groups / by_channel.numel();
  const bool channels_vary_fastest = node.kind == Kind::kFC && graph.input(node).channel_axis > 1;
  const at::Tensor spread = by_channel.expand({repeats, -1});
  return (channels_vary_fastest ? spread : spread.t()).reshape({groups, -1}).contiguous();
}

}  // namespace quantscope::int8
