#include "calibrate/int8/lower.h"

#include <ranges>

#include "calibrate/int8/aten.h"
#include "calibrate/int8/engine.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/operators.h"
#include "calibrate/int8/traits.h"

namespace quantscope::int8 {
namespace {

// One of the ways in which a net can hold a value.
struct Form {
  bool transposed = false;
  bool int8 = false;
  auto operator<=>(const Form&) const = default;
};

caffe2::OperatorDef FloatClamp(Interval clamp, const std::string& input,
                               const std::string& output) {
  caffe2::OperatorDef op = MakeOp(clamp == kRelu ? "Relu" : "Clip", {input}, output);
  if (clamp == kRelu) return op;
  if (std::isfinite(clamp.low)) Set(op, "min", static_cast<float>(clamp.low));
  if (std::isfinite(clamp.high)) Set(op, "max", static_cast<float>(clamp.high));
  return op;
}

class Lowering {
 public:
  Lowering(const Graph& graph, std::span<const QuantParams> params)
      : graph_(graph), uses_(graph), params_(params), written_as_(graph.values.size()) {
    for (const Node& node : graph.nodes) program_.stages.push_back(LowerNode(node));
    for (const Value& value : graph.values) {
      if (value.frozen) program_.state.push_back(value.name);
    }
    MarkLastUses();
  }

  Program program() && { return std::move(program_); }

 private:
  std::string Name(ValueId value, Form form) const {
    const std::string& name = graph_.values[value].name;
    if (!form.transposed) return form.int8 ? graph_.Derive(name, "int8") : name;
    return graph_.Derive(name, form.int8 ? "nhwc_int8" : "nhwc");
  }

  void SetOutputParams(caffe2::OperatorDef& op, ValueId value) const {
    Set(op, "Y_scale", params_[value].scale);
    Set(op, "Y_zero_point", params_[value].zero_point);
  }

  caffe2::OperatorDef ScaleChannels(ValueId id, Form form, const at::Tensor& factors,
                                    const std::string& input, const std::string& output) {
    const Value& value = graph_.values[id];
    caffe2::OperatorDef op = MakeOp("Mul", {input, graph_.Derive(output, "factors")}, output);
    program_.constants[op.input(1)] = factors;
    Set(op, "broadcast", 1);
    Set(op, "axis", form.transposed ? value.rank() - 1 : value.channel_axis);
    return op;
  }

  // Appends to `ops` what it takes to have the value in this form, unless an earlier stage did.
  std::string Provide(ValueId value, Form form, std::vector<caffe2::OperatorDef>& ops) {
    const std::string name = Name(value, form);
    const Form written = written_as_[value];
    if (form == written || !converted_.emplace(value, form).second) return name;
    const at::Tensor& bridge = graph_.values[value].bridge;
    caffe2::OperatorDef op;
    if (form.int8) {
      std::string source = Provide(value, {form.transposed}, ops);
      if (bridge.defined()) {
        ops.push_back(
            ScaleChannels(value, form, bridge.reciprocal(), source, graph_.Derive(name, "scaled")));
        source = ops.back().output(0);
      }
      op = MakeOp("Int8Quantize", {source}, name, kEngine);
      SetOutputParams(op, value);
    } else if (form.transposed == written.transposed) {
      op = MakeOp("Int8Dequantize", {Name(value, written)}, name, kEngine);
      if (bridge.defined())
        ops.push_back(std::exchange(op, ScaleChannels(value, form, bridge, name, name)));
    } else {
      op = MakeOp(form.transposed ? "NCHW2NHWC" : "NHWC2NCHW",
                  {Provide(value, {written.transposed}, ops)}, name);
    }
    ops.push_back(std::move(op));
    return name;
  }

  void AddConstant(const Node& node, std::string_view role, const at::Tensor& tensor,
                   caffe2::OperatorDef& op) {
    op.add_input(graph_.Derive(graph_.output(node).name, role));
    program_.constants[*op.input().rbegin()] = tensor.contiguous();
  }

  void AddWeights(const Node& node, caffe2::OperatorDef& op) {
    if (node.kind == Kind::kAffine) {
      AddConstant(node, "scale", node.weight, op);
      AddConstant(node, "bias", node.bias, op);
      if (!node.int8) return;
      constexpr float kEpsilon = 1.0F / 1024;  // Adds to the variance exactly.
      AddConstant(node, "mean", at::zeros_like(node.bias), op);
      AddConstant(node, "variance", at::full_like(node.bias, 1 - kEpsilon), op);
      Set(op, "epsilon", kEpsilon);
      Set(op, "is_test", 1);
    } else if (node.int8) {
      op.add_input(graph_.Derive(graph_.output(node).name, "packed"));
      op.add_input(graph_.Derive(graph_.output(node).name, "bias"));
    } else {
      AddConstant(node, "weight", ArrangeMatrix(graph_, node, node.weight), op);
      AddConstant(node, "bias", node.bias, op);
    }
  }

  // The float operator's type and arguments.
  caffe2::OperatorDef Describe(const Node& node) const {
    caffe2::OperatorDef op;
    switch (node.kind) {
      case Kind::kConv:
        op.set_type("Conv");
        node.window.Write(op);
        break;
      case Kind::kFC:
        op.set_type("FC");
        Set(op, "axis", node.axis);
        break;
      case Kind::kAffine:  // SpatialBN's gradient is that of training, whatever its mode.
        op.set_type(node.int8 ? "SpatialBN" : "AffineChannel");
        break;
      case Kind::kClamp:
        op = FloatClamp(node.clamp, "", "");
        break;
      case Kind::kSum:
        op.set_type("Sum");
        break;
      case Kind::kConcat:
        op.set_type("Concat");
        Set(op, "axis",
            node.transposed ? TransposedAxis(node.axis, graph_.output(node).rank()) : node.axis);
        break;
      case Kind::kMaxPool:
      case Kind::kAveragePool:
        op.set_type(node.kind == Kind::kMaxPool ? "MaxPool" : "AveragePool");
        *op.mutable_arg() = node.op.arg();
        break;
      case Kind::kOther:
        return node.transposed ? DescribeTransposed(node) : node.op;
    }
    if (node.kind == Kind::kConv || node.kind == Kind::kAffine || node.is_pool()) {
      SetChannelsLast(op, RunsChannelsLast(graph_, node));
    }
    if (node.op.has_name()) op.set_name(node.op.name());
    return op;
  }

  caffe2::OperatorDef DescribeTransposed(const Node& node) const {
    const Sides sides = TransposableSides(graph_, node);
    if (sides.inputs != sides.outputs) return MakeOp("Alias", {}, "");
    caffe2::OperatorDef op = node.op;
    if (TraitsOf(op.type()).takes_order) SetChannelsLast(op, true);
    if (op.type() == "Split") {
      const int rank = graph_.input(node).rank();
      op.clear_arg();
      Set(op, "axis", TransposedAxis(JoinAxis(node.op, rank), rank));
      Set(op, "split", GetInts(node.op, "split"));
    }
    return op;
  }

  // Any other clamp is carried out by the output's range.
  void MakeInt8(const Node& node, bool writes_float, caffe2::OperatorDef& op) const {
    const bool fuses_relu = node.kind != Kind::kClamp && node.clamp.low == 0 &&
                            (writes_float || params_[node.outputs[0]].scale >= kLeastScale);
    op.set_type("Int8" + op.type() + (fuses_relu ? "Relu" : ""));
    // DNNLOWP's Concat rounds every value again. The default one copies, 60 times as fast.
    if (node.kind != Kind::kConcat) op.set_engine(kEngine);
    if (node.grid.per_group) {
      Set(op, node.kind == Kind::kFC ? "quantize_channelwise" : "quantize_groupwise", 1);
    }
    if (writes_float) {
      Set(op, "dequantize_output", 1);
    } else {
      SetOutputParams(op, node.outputs[0]);
    }
  }

  Stage LowerNode(const Node& node) {
    const Sides sides = node.transposed ? TransposableSides(graph_, node) : Sides{};
    const bool writes_int8 = node.int8 && !WritesFloat(graph_, uses_, node);
    Stage stage{.op = Describe(node)};
    caffe2::OperatorDef& op = stage.op;
    op.clear_input();
    op.clear_output();
    for (const ValueId value : node.inputs) {
      const Form form{sides.inputs && !graph_.values[value].is_constant, node.int8};
      op.add_input(Provide(value, form, stage.before));
    }
    if (node.weight.defined()) AddWeights(node, op);
    for (const ValueId value :
         node.outputs | std::views::take(node.int8 ? 1 : node.outputs.size())) {
      written_as_[value] = {sides.outputs, writes_int8};
      op.add_output(Name(value, written_as_[value]));
    }

    if (node.int8) MakeInt8(node, !writes_int8, op);
    const bool clamped = writes_int8 || node.kind == Kind::kClamp || node.clamp == kUnbounded ||
                         (node.int8 && node.clamp == kRelu);
    if (!clamped) stage.after.push_back(FloatClamp(node.clamp, op.output(0), op.output(0)));
    for (const ValueId value : node.outputs) {
      if (uses_.is_output(value)) Provide(value, {}, stage.after);
    }
    return stage;
  }

  void MarkLastUses() {
    std::set<std::string> needed = graph_.named;
    for (const ValueId value : graph_.outputs) needed.insert(graph_.values[value].name);
    for (Stage& stage : program_.stages | std::views::reverse) {
      const auto visit = [&](const caffe2::OperatorDef& op) {
        for (const auto* names : {&op.input(), &op.output()}) {
          for (const auto& name : *names) {
            if (needed.insert(name).second) stage.last_uses.push_back(name);
          }
        }
      };
      std::ranges::for_each(stage.before, visit);
      visit(stage.op);
      std::ranges::for_each(stage.after, visit);
    }
  }

  const Graph& graph_;
  const Uses uses_;
  const std::span<const QuantParams> params_;
  std::vector<Form> written_as_;
  std::set<std::pair<ValueId, Form>> converted_;
  Program program_;
};

}  // namespace

Program Lower(const Graph& graph, std::span<const QuantParams> params) {
  return Lowering(graph, params).program();
}

caffe2::OperatorDef Rewired(const Graph& graph, const Node& node) {
  caffe2::OperatorDef op = node.op;
  for (int i = 0; i < op.input_size(); ++i) op.set_input(i, graph.values[node.inputs[i]].name);
  for (int i = 0; i < op.output_size(); ++i) op.set_output(i, graph.values[node.outputs[i]].name);
  return op;
}

}  // namespace quantscope::int8
