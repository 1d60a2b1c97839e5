#include "convert/passes/recognize_arithmetic.h"

#include "convert/graph/arrays.h"
#include "convert/passes/channel_axes.h"

namespace quantscope::convert {
namespace {

bool IsSureOfOneShape(const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](ValueId id) {
    const Value& value = graph.values[id];
    return value.is_activation() && value.fixed_rank && value.extents == graph.output(node).extents;
  });
}

// The channel axis along which the node spreads `constant` over `data`, or kNone.
int BroadcastAxis(const Graph& graph, const Uses& uses, const Node& node, ValueId data,
                  const Value& constant) {
  const Value& value = graph.values[data];
  if (!value.fixed_rank && (constant.rank() > 1 || node.axis != kNone)) return kNone;
  if (constant.size() == 1) {  // It is worth a layer only if that will fold.
    const int producer = uses.producer(data);
    const bool folds =
        producer != kNone && graph.nodes[producer].has_bias() && uses.count(data) == 1;
    return folds ? OwnChannelAxis(graph, graph.nodes[producer]) : kNone;
  }
  const auto longest = std::ranges::max_element(constant.dims);
  const int first = node.axis == kNone ? value.rank() - constant.rank() : node.axis;
  const int axis = first + static_cast<int>(longest - constant.dims.begin());
  const bool usual = axis == 1 || axis == value.rank() - 1;
  return *longest == constant.size() && usual && value.extents[axis].fixed() ? axis : kNone;
}

void RecognizeAffine(const Graph& graph, const Uses& uses, Node& node) {
  const bool adds = node.kind == Kind::kAdd || node.kind == Kind::kSub;
  const bool commutes = node.kind == Kind::kAdd || node.kind == Kind::kMul;
  const int position = commutes && node.axis == kNone && graph.input(node).is_constant ? 1 : 0;
  const Value& data = graph.values[node.inputs[position]];
  const Value& constant = graph.values[node.inputs[1 - position]];
  if (!constant.is_float_constant() || !data.is_activation() ||
      data.dims != graph.output(node).dims)
    return;
  const int axis = BroadcastAxis(graph, uses, node, node.inputs[position], constant);
  if (axis == kNone) return;

  Array numbers = AsArray(constant.contents).replicate(data.dims[axis] / constant.size(), 1);
  if (node.kind == Kind::kSub) numbers = -numbers;
  if (node.kind == Kind::kDiv) numbers = numbers.inverse();
  if (!numbers.allFinite()) return;
  node.kind = Kind::kAffine;
  node.inputs = {node.inputs[position]};
  node.axis = axis == data.rank() - 1 ? kLastAxis : axis;
  node.weight = adds ? ToTensor(Array::Ones(numbers.size())) : ToTensor(numbers);
  node.bias = adds ? ToTensor(numbers) : Tensor::Zeros({numbers.size()});
}

}  // namespace

void RecognizeArithmetic(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (node.kind == Kind::kAdd && IsSureOfOneShape(graph, node)) {
      node.kind = Kind::kSum;
      node.axis = kNone;
    } else if (node.is_arithmetic()) {
      RecognizeAffine(graph, uses, node);
    } else if (node.kind == Kind::kConcat && !graph.output(node).fixed_rank) {
      node.kind = Kind::kMove;
    }
  }
}

}  // namespace quantscope::convert
