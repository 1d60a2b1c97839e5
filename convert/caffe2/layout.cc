#include "convert/caffe2/layout.h"

#include "convert/caffe2/operators.h"
#include "convert/caffe2/traits.h"

namespace quantscope::convert::c2 {
namespace {

// Whether an operator computes the same on transposed tensors, given the right arguments.
bool IgnoresLayout(const caffe2::OperatorDef& op, const Graph& graph, const Node& node) {
  const Traits traits = TraitsOf(op.type());
  const Value& result = graph.output(node);
  if (traits.takes_order) {
    return result.rank() == 4 && !IsChannelsLast(op) && node.outputs.size() == 1 &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId value) { return graph.values[value].is_constant; });
  }
  if (op.type() == "Split") return node.inputs.size() == 1 && Get(op, "add_axis", 0) == 0;
  const bool legacy_broadcast = Get(op, "broadcast", 0) != 0;
  return traits.elementwise && std::ranges::all_of(node.inputs, [&](ValueId id) {
           const Value& value = graph.values[id];
           return value.is_constant ? value.size() == 1
                                    : !legacy_broadcast || value.extents == result.extents;
         });
}

}  // namespace

Sides TransposableSides(const caffe2::NetDef& net, const Graph& graph, const Node& node) {
  if (node.kind == Kind::kFC)
    return {.inputs = node.axis == 1 && IsChannelsFirst(graph.input(node)) &&
                      graph.input(node).fixed_channels()};
  const Sides sides = ChannelsFirstSides(graph, node);
  const bool rewritten = node.kind == Kind::kConv || node.kind == Kind::kAffine ||
                         node.kind == Kind::kSum || node.kind == Kind::kTranspose ||
                         node.is_pool() || node.passes_levels();
  if (rewritten || !sides.any()) return sides;
  return node.kind != Kind::kIdentity && IgnoresLayout(net.op(node.origins[0]), graph, node)
             ? sides
             : Sides{};
}

caffe2::OperatorDef Transposed(caffe2::OperatorDef op, int rank) {
  if (TraitsOf(op.type()).takes_order) SetChannelsLast(op, true);
  if (op.type() != "Split") return op;
  const int axis = TransposedAxis(JoinAxis(op, rank), rank);
  const std::vector<int> split = GetInts(op, "split");
  op.clear_arg();
  Set(op, "axis", axis);
  Set(op, "split", split);
  return op;
}

}  // namespace quantscope::convert::c2
