// Recognize(), of simplify.h. A node that is unusual in any way stays kOther, and so stays as it
// is.

#include <optional>
#include <ranges>

#include "calibrate/int8/aten.h"
#include "calibrate/int8/operators.h"
#include "calibrate/int8/simplify.h"
#include "calibrate/int8/traits.h"

namespace quantscope::int8 {
namespace {

// A node in its recognised form, and where it takes channels to be, if it cares.
struct Match {
  Node node;
  int input_axis = kNone;
  int output_axis = kNone;
};

class Matcher {
 public:
  Matcher(const Graph& graph, const Uses& uses, const Node& node)
      : graph_(graph), uses_(uses), node_(node), op_(node.op) {}

  std::optional<Match> Find() const {
    if (node_.inputs.empty() || node_.outputs.empty() || graph_.TouchesFrozen(node_) ||
        !IsActivation(graph_.output(node_)) ||
        std::ranges::any_of(node_.outputs | std::views::drop(1),
                            [&](ValueId value) { return uses_.count(value) > 0; })) {
      return std::nullopt;
    }
    const std::string& type = op_.type();
    if (type == "Add" || type == "Sum") {
      if (auto sum = Sum()) return sum;
    }
    if (type == "Add" || type == "Sub" || type == "Mul" || type == "Div") return Arithmetic();
    if (!IsActivation(operand(0))) return std::nullopt;
    if (type == "Concat") return Concat();
    if (!std::ranges::all_of(node_.inputs | std::views::drop(1), [&](ValueId value) {
          return graph_.values[value].constant.defined();
        })) {
      return std::nullopt;
    }
    if (IsWindowed("Conv")) return Conv();
    if (IsWindowed("MaxPool")) return Pool(Kind::kMaxPool);
    if (IsWindowed("AveragePool")) return Pool(Kind::kAveragePool);
    if (type == "FC" || type == "FCTransposed") return FC();
    if (type == "MatMul" || type == "BatchMatMul") return MatMul();
    if (type == "SpatialBN" && Get(op_, "is_test", 0) != 0) return BatchNorm();
    if (type == "AffineChannel") return Affine(constant(1), constant(2), OrderAxis());
    if (type == "Relu") return Clamp(kRelu);
    if (type == "Clip") return Clip();
    return std::nullopt;
  }

 private:
  static bool IsActivation(const Value& value) {
    return value.is_float && !value.is_constant && value.rank() >= 2 && value.size() > 0;
  }
  const Value& operand(int index) const { return graph_.values[node_.inputs[index]]; }
  const at::Tensor& constant(int index) const { return operand(index).constant; }
  int rank() const { return graph_.output(node_).rank(); }
  int OrderAxis() const { return IsChannelsLast(op_) ? rank() - 1 : 1; }

  bool IsWindowed(const std::string& family) const {
    const int spatial = rank() - 2;
    return spatial >= 1 && spatial <= 3 &&
           (op_.type() == family || op_.type() == family + std::to_string(spatial) + "D");
  }

  Match Start(Kind kind, int axis = kNone) const {
    Match match{node_, axis, axis};
    match.node.kind = kind;
    if (kind != Kind::kSum && kind != Kind::kConcat) match.node.inputs.resize(1);
    if (kind != Kind::kConcat) match.node.outputs.resize(1);
    return match;
  }

  void SetMatrix(Node& node, const at::Tensor& matrix) const {
    node.weight = matrix.contiguous();
    node.bias = node_.inputs.size() > 2 ? constant(2).flatten() : at::zeros(matrix.size(0));
  }

  std::optional<Match> Conv() const {
    if (Get(op_, "global_pooling", 0) != 0) return std::nullopt;
    Match match = Start(Kind::kConv, OrderAxis());
    match.node.window = Window::Read(op_, rank() - 2);
    SetMatrix(match.node, constant(1).movedim(OrderAxis(), 1).flatten(1));
    return match;
  }

  Match Pool(Kind kind) const {
    Match match = Start(kind, OrderAxis());
    match.node.window = Window::Read(op_, rank() - 2);
    return match;
  }

  Match Linear(const at::Tensor& matrix) const {
    Match match = Start(Kind::kFC);
    match.node.axis = match.output_axis = rank() - 1;
    if (match.node.axis > 1) match.input_axis = operand(0).rank() - 1;
    SetMatrix(match.node, matrix);
    return match;
  }

  Match FC() const {
    const int64_t rows = graph_.output(node_).dims.back();
    return Linear(op_.type() == "FC" ? constant(1).reshape({rows, -1})
                                     : constant(1).reshape({-1, rows}).t());
  }

  std::optional<Match> MatMul() const {
    if (constant(1).dim() != 2 || operand(0).rank() != rank() || Get(op_, "trans_a", 0) != 0) {
      return std::nullopt;
    }
    return Linear(Get(op_, "trans_b", 0) != 0 ? constant(1) : constant(1).t());
  }

  Match Affine(const at::Tensor& scale, const at::Tensor& shift, int axis) const {
    Match match = Start(Kind::kAffine, axis);
    const int64_t channels = graph_.output(node_).dims[axis];
    match.node.weight = scale.flatten().expand(channels).to(at::kFloat).contiguous();
    match.node.bias = shift.flatten().expand(channels).to(at::kFloat).contiguous();
    return match;
  }

  Match BatchNorm() const {
    const at::Tensor variance = constant(4).flatten().to(at::kDouble) + Get(op_, "epsilon", 1e-5F);
    const at::Tensor scale = constant(1).flatten() / variance.sqrt();
    return Affine(scale, constant(2).flatten() - constant(3).flatten() * scale, OrderAxis());
  }

  // The channel axis along which `constant` is broadcast over `data`, or kNone.
  int BroadcastAxis(ValueId data, const at::Tensor& constant) const {
    if (constant.numel() == 1) {  // Worth a node only if it will fold.
      const int producer = uses_.producer(data);
      const bool folds = producer != kNone && graph_.nodes[producer].weight.defined();
      return folds && uses_.count(data) == 1 ? graph_.values[data].channel_axis : kNone;
    }
    const at::IntArrayRef dims = constant.sizes();
    const auto longest = std::ranges::max_element(dims);
    if (*longest != constant.numel() || Has(op_, "axis_str")) return kNone;
    const int first = Get(op_, "axis", -1) >= 0 ? Get(op_, "axis", 0) : rank() - constant.dim();
    const int axis = first + static_cast<int>(longest - dims.begin());
    return axis == 1 || axis == rank() - 1 ? axis : kNone;
  }

  std::optional<Match> Arithmetic() const {
    const std::string& type = op_.type();
    const int data = operand(0).is_constant && (type == "Add" || type == "Mul") ? 1 : 0;
    const at::Tensor& number = constant(1 - data);
    if (!number.defined() || !IsActivation(operand(data)) ||
        operand(data).dims != graph_.output(node_).dims) {
      return std::nullopt;
    }
    const int axis = BroadcastAxis(node_.inputs[data], number);
    if (axis == kNone) return std::nullopt;
    Match match = type == "Add"   ? Affine(at::ones(1), number, axis)
                  : type == "Sub" ? Affine(at::ones(1), -number, axis)
                  : type == "Mul" ? Affine(number, at::zeros(1), axis)
                                  : Affine(number.reciprocal(), at::zeros(1), axis);
    match.node.inputs = {node_.inputs[data]};
    return match;
  }

  Match Clamp(Interval bounds) const {
    Match match = Start(Kind::kClamp);
    match.node.clamp = bounds;
    return match;
  }

  std::optional<Match> Clip() const {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const Interval bounds{Get(op_, "min", -kInfinity), Get(op_, "max", kInfinity)};
    // Every quantization range holds zero.
    if (bounds.low > 0 || bounds.high <= 0) return std::nullopt;
    return Clamp(bounds);
  }

  std::optional<Match> Sum() const {
    for (const ValueId id : node_.inputs) {
      const Value& value = graph_.values[id];
      if (!IsActivation(value) || value.dims != graph_.output(node_).dims) return std::nullopt;
    }
    return Start(Kind::kSum);
  }

  std::optional<Match> Concat() const {
    for (const ValueId id : node_.inputs) {
      const Value& value = graph_.values[id];
      if (!IsActivation(value) || value.rank() != rank()) return std::nullopt;
    }
    Match match = Start(Kind::kConcat);
    match.node.axis = JoinAxis(op_, rank());
    return match;
  }

  const Graph& graph_;
  const Uses& uses_;
  const Node& node_;
  const caffe2::OperatorDef& op_;
};

// Gives the match's values their channel axes, unless they already have other ones.
bool AssignAxes(Graph& graph, Match& match) {
  for (const ValueId value : match.node.inputs) {
    const int axis = graph.values[value].channel_axis;
    if (match.input_axis == kNone) match.input_axis = axis;
    if (axis != kNone && axis != match.input_axis) return false;
  }
  for (const ValueId value : match.node.inputs) graph.values[value].channel_axis = match.input_axis;
  graph.values[match.node.outputs[0]].channel_axis =
      match.output_axis == kNone ? match.input_axis : match.output_axis;
  return true;
}

void InheritAxis(Graph& graph, const Node& node) {
  const Traits traits = TraitsOf(node.op.type());
  if ((traits.elementwise || traits.takes_order) &&
      graph.input(node).rank() == graph.output(node).rank()) {
    graph.values[node.outputs[0]].channel_axis = graph.input(node).channel_axis;
  }
}

// An axis that is still open follows its reader, as with a Relu on an input before a Conv.
void SettleOpenAxes(Graph& graph) {
  for (Node& node : graph.nodes | std::views::reverse) {
    if (node.kind == Kind::kOther) continue;
    int& output_axis = graph.values[node.outputs[0]].channel_axis;
    if (output_axis == kNone) output_axis = std::max(graph.input(node).channel_axis, 1);
    if (node.kind == Kind::kFC) continue;
    for (const ValueId value : node.inputs) {
      int& axis = graph.values[value].channel_axis;
      if (axis == kNone) axis = output_axis;
      if (axis == output_axis) continue;
      node.kind = Kind::kOther;
      node.clamp = kUnbounded;
    }
  }
  for (Value& value : graph.values) {
    if (value.channel_axis == kNone && value.rank() >= 2) value.channel_axis = 1;
  }
}

}  // namespace

void Recognize(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    std::optional<Match> match = Matcher(graph, uses, node).Find();
    if (match && AssignAxes(graph, *match)) {
      node = std::move(match->node);
    } else {
      InheritAxis(graph, node);
    }
  }
  SettleOpenAxes(graph);
}

}  // namespace quantscope::int8
