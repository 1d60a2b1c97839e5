#include "convert/caffe2/write_predict_net.h"

#include <set>

#include "caffe2/proto/caffe2_legacy.pb.h"
#include "convert/caffe2/engine.h"
#include "convert/caffe2/layout.h"
#include "convert/caffe2/operators.h"
#include "convert/graph/layers.h"

namespace quantscope::convert::c2 {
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

// In its shortest spelling, since a tiny net must not grow.
void WriteWindow(const Window& window, caffe2::OperatorDef& op) {
  const auto write = [&](const std::string& name, const std::vector<int>& numbers, int usual) {
    if (AllEqual(numbers, usual)) return;
    window.rank() == 2 && AllEqual(numbers, numbers[0]) ? Set(op, name, numbers[0])
                                                        : Set(op, name + "s", numbers);
  };
  write("kernel", window.kernel, 0);
  write("stride", window.strides, 1);
  write("dilation", window.dilations, 1);
  window.padding == Window::Padding::kGiven ? write("pad", window.pads, 0)
                                            : Set<int>(op, "legacy_pad", caffe2::SAME);
  if (window.groups > 1) Set(op, "group", window.groups);
}

class OperatorWriter {
 public:
  OperatorWriter(const caffe2::NetDef& net, const Graph& graph, WeightWriter& weights)
      : net_(net),
        graph_(graph),
        uses_(graph),
        weights_(weights),
        written_as_(graph.values.size()) {}

  std::vector<caffe2::OperatorDef> Run() && {
    for (const Node& node : graph_.nodes) Write(node);
    return std::move(ops_);
  }

 private:
  std::string Name(ValueId value, Form form) const {
    const std::string& name = graph_.values[value].name;
    if (!form.transposed) return form.int8 ? graph_.Derive(name, "int8") : name;
    return graph_.Derive(name, form.int8 ? "nhwc_int8" : "nhwc");
  }

  void SetOutputParams(caffe2::OperatorDef& op, ValueId value) const {
    Set(op, "Y_scale", graph_.values[value].params.scale);
    Set(op, "Y_zero_point", graph_.values[value].params.zero_point);
  }

  // Adds what it takes to have the value in this form, unless an earlier node did.
  std::string Provide(ValueId value, Form form) {
    const std::string name = Name(value, form);
    const Form written = written_as_[value];
    if (form == written || !converted_.emplace(value, form).second) return name;
    caffe2::OperatorDef op;
    if (form.int8) {
      op = MakeOp("Int8Quantize", {Provide(value, {form.transposed})}, name, kEngine);
      SetOutputParams(op, value);
    } else if (form.transposed == written.transposed) {
      op = MakeOp("Int8Dequantize", {Name(value, written)}, name, kEngine);
    } else {
      op = MakeOp(form.transposed ? "NCHW2NHWC" : "NHWC2NCHW",
                  {Provide(value, {written.transposed})}, name);
    }
    ops_.push_back(std::move(op));
    return name;
  }

  // The float operator's type and arguments.
  caffe2::OperatorDef Describe(const Node& node, Sides sides) const {
    const caffe2::OperatorDef given =
        node.origins.empty() ? caffe2::OperatorDef() : net_.op(node.origins[0]);
    caffe2::OperatorDef op;
    if (given.has_name()) op.set_name(given.name());
    const auto type = [&](const char* name) { op.set_type(name); };
    switch (node.kind) {
      case Kind::kConv:
        type("Conv");
        WriteWindow(node.window, op);
        break;
      case Kind::kFC:
        type("FC");
        if (node.axis != 1) Set(op, "axis", node.axis);
        return op;
      case Kind::kAffine:
        type("SpatialBN");
        break;
      case Kind::kClamp:
        op.MergeFrom(FloatClamp(node.clamp, "", ""));
        return op;
      case Kind::kSum:
        type("Sum");
        return op;
      case Kind::kConcat:
        type("Concat");
        Set(op, "axis",
            sides.any() ? TransposedAxis(node.axis, graph_.output(node).rank()) : node.axis);
        return op;
      case Kind::kMaxPool:
      case Kind::kAveragePool:
        type(node.kind == Kind::kMaxPool ? "MaxPool" : "AveragePool");
        *op.mutable_arg() = given.arg();
        break;
      case Kind::kIdentity:
        type(uses_.is_output(node.outputs[0]) ? "Copy" : "Alias");
        return op;
      default:
        if (sides.inputs != sides.outputs) return MakeOp("Alias", {}, "");
        op = sides.any() ? Transposed(given, graph_.input(node).rank()) : given;
        op.clear_control_input();
        return op;
    }
    if (sides.any() || graph_.input(node).channel_axis > 1) SetChannelsLast(op, true);
    return op;
  }

  // Any other clamp is carried out by the output's range.
  void MakeInt8(const Node& node, bool writes_int8, caffe2::OperatorDef& op) const {
    const bool fuses_relu = node.kind != Kind::kClamp && node.clamp.low == 0 &&
                            (!writes_int8 || graph_.output(node).params.scale >= kLeastScale);
    op.set_type("Int8" + op.type() + (fuses_relu ? "Relu" : ""));
    // DNNLOWP's Concat rounds every value again. The default one copies, 60 times as fast.
    if (node.kind != Kind::kConcat) op.set_engine(kEngine);
    if (node.has_matrix() && node.grid.rule.spans_extremes) {
      Set(op, node.kind == Kind::kFC ? "quantize_channelwise" : "quantize_groupwise", 1);
    }
    writes_int8 ? SetOutputParams(op, node.outputs[0]) : Set(op, "dequantize_output", 1);
  }

  void AddWeights(const Node& node, caffe2::OperatorDef& op) {
    if (node.kind == Kind::kLookup && node.has_levels()) op.set_input(0, weights_.Matrix(node));
    if (!node.has_bias()) return;
    const std::string bias =
        weights_.Floats(node, "b", node.has_levels() ? node.fitted_bias : node.bias);
    op.add_input(!node.has_matrix() ? weights_.Floats(node, "scale", node.weight)
                 : node.int8()      ? weights_.Packed(node, op, bias)
                                    : weights_.Matrix(node));
    op.add_input(bias);
    if (node.kind == Kind::kLayerNorm) {
      for (const char* role : {"mean", "deviation"})
        op.add_output(graph_.Derive(op.output(0), role));
    } else if (node.kind == Kind::kAffine) {
      const Tensor variance = node.bias.Clone();
      std::ranges::fill(variance.floats(), 1 - kExactEpsilon);
      op.add_input(weights_.Floats(node, "mean", Tensor::Zeros(node.bias.dims())));
      op.add_input(weights_.Floats(node, "variance", variance));
      Set(op, "epsilon", kExactEpsilon);
      Set(op, "is_test", 1);
    }
  }

  // SpatialBN does both steps in one pass, but takes only images.
  bool IsPlainArithmetic(const Node& node) const {
    if (node.kind != Kind::kAffine || node.int8()) return false;
    const Value& input = graph_.input(node);
    return !input.fixed_rank || input.rank() < 3 || AllAre(node.weight, 1) || AllAre(node.bias, 0);
  }

  void WriteArithmetic(const Node& node, Sides sides, std::string input,
                       const std::string& output) {
    const auto add = [&](const std::string& type, std::string_view role, const Tensor& numbers) {
      caffe2::OperatorDef op = MakeOp(
          type, {std::exchange(input, output), weights_.Floats(node, role, numbers)}, output);
      Set(op, "broadcast", 1);
      if (!sides.any() && node.axis != kLastAxis) Set(op, "axis", node.axis);
      ops_.push_back(std::move(op));
    };
    if (!graph_.input(node)
             .fixed_channels()) {  // It stands before an FC, which flattens any shape.
      ops_.push_back(MakeOp("Flatten", {std::exchange(input, output)}, output));
    }
    const bool shifts = !AllAre(node.bias, 0);
    if (!shifts || !AllAre(node.weight, 1)) add("Mul", "scale", node.weight);
    if (shifts) add("Add", "b", node.bias);
  }

  void Write(const Node& node) {
    const Sides sides = node.transposed ? TransposableSides(net_, graph_, node) : Sides{};
    const bool writes_int8 = WritesInt8(graph_, uses_, node);
    caffe2::OperatorDef op = Describe(node, sides);
    // A node lists the blobs of its subnets after the operator's own.
    const bool as_given = node.kind == Kind::kOther;
    const size_t inputs = as_given ? op.input_size() : node.inputs.size();
    const size_t outputs = as_given ? op.output_size() : node.int8() ? 1 : node.outputs.size();
    op.clear_input();
    op.clear_output();
    for (const ValueId value : std::span(node.inputs).first(inputs)) {
      op.add_input(
          Provide(value, {sides.inputs && !graph_.values[value].is_constant, node.int8()}));
    }
    for (const ValueId value : std::span(node.outputs).first(outputs)) {
      written_as_[value] = {sides.outputs, writes_int8};
      op.add_output(Name(value, written_as_[value]));
    }

    if (node.int8()) MakeInt8(node, writes_int8, op);
    if (IsPlainArithmetic(node)) {
      WriteArithmetic(node, sides, op.input(0), op.output(0));
    } else {
      AddWeights(node, op);
      ops_.push_back(op);
    }
    const bool clamped = writes_int8 || node.kind == Kind::kClamp || node.clamp == kUnbounded ||
                         (node.int8() && node.clamp == kRelu);
    if (!clamped) ops_.push_back(FloatClamp(node.clamp, op.output(0), op.output(0)));
    for (const ValueId value : node.outputs) {
      if (uses_.is_output(value)) Provide(value, {});
    }
  }

  const caffe2::NetDef& net_;
  const Graph& graph_;
  const Uses uses_;
  WeightWriter& weights_;
  std::vector<Form> written_as_;
  std::set<std::pair<ValueId, Form>> converted_;
  std::vector<caffe2::OperatorDef> ops_;
};

}  // namespace

std::vector<caffe2::OperatorDef> WriteOperators(const caffe2::NetDef& net, const Graph& graph,
                                                WeightWriter& weights) {
  return OperatorWriter(net, graph, weights).Run();
}

caffe2::OperatorDef AsGiven(const caffe2::NetDef& net, const Graph& graph, const Node& node) {
  if (node.kind == Kind::kIdentity)
    return MakeOp("Alias", {graph.input(node).name}, graph.output(node).name);
  caffe2::OperatorDef op = net.op(node.origins[0]);
  op.clear_control_input();
  for (int i = 0; i < op.input_size(); ++i) op.set_input(i, graph.values[node.inputs[i]].name);
  for (int i = 0; i < op.output_size(); ++i) op.set_output(i, graph.values[node.outputs[i]].name);
  return op;
}

}  // namespace quantscope::convert::c2
