#include "convert/onnx/write_model.h"

#include <cmath>
#include <ranges>
#include <set>

#include "convert/graph/layers.h"
#include "convert/onnx/node_runtime.h"
#include "convert/onnx/nodes.h"
#include "convert/onnx/write_weights.h"

namespace quantscope::convert::onnx {
namespace {

// ONNX Runtime carries a QuantizeLinear or DequantizeLinear through these.
bool OnlyMoves(const Node& node) {
  return node.kind == Kind::kIdentity || node.kind == Kind::kReshape ||
         node.kind == Kind::kTranspose || node.kind == Kind::kMove || node.kind == Kind::kMaxPool;
}

class NodeWriter {
 public:
  NodeWriter(const GraphProto& given, const Graph& graph, bool signed_levels, Model& model)
      : given_(given),
        graph_(graph),
        uses_(graph),
        signed_levels_(signed_levels),
        written_(*model.proto.mutable_graph()),
        weights_(graph, model) {}

  void Run() {
    for (const Node& node : graph_.constant_nodes)
      *written_.add_node() = given_.node(node.origins[0]);
    for (const Node& node : graph_.nodes) Write(node);
  }

 private:
  // Adds a node with one output, whose name it returns.
  std::string Add(NodeProto node, std::string_view role) {
    node.clear_name();
    node.set_output(0, graph_.Derive(owner_, role));
    return (*written_.add_node() = std::move(node)).output(0);
  }
  std::string Add(std::string_view type, const std::vector<std::string>& inputs,
                  std::string_view role) {
    return Add(MakeNode(type, inputs, {""}), role);
  }

  void AddRounding(const Value& value, const std::string& input, const std::string& output) {
    const auto level = static_cast<uint8_t>(value.params.zero_point - (signed_levels_ ? 128 : 0));
    const std::string scale =
        weights_.Constant(value.name, "scale", FloatScalar(value.params.scale));
    const std::string zero = weights_.Constant(
        value.name, "zero_point",
        Tensor::CopyOf(signed_levels_ ? DataType::kInt8 : DataType::kUInt8, {}, &level));
    const std::string levels = graph_.Derive(value.name, "int8");
    *written_.add_node() = MakeNode("QuantizeLinear", {input, scale, zero}, {levels});
    *written_.add_node() = MakeNode("DequantizeLinear", {levels, scale, zero}, {output});
  }

  std::string Rounded(ValueId id) {
    const Value& value = graph_.values[id];
    if (IsWrittenInInt8(graph_, uses_, id)) return value.name;
    const std::string name = graph_.Derive(value.name, "rounded");
    if (rounded_.insert(id).second) AddRounding(value, value.name, name);
    return name;
  }

  bool ComesFromInt8(ValueId value) const {
    const int producer = uses_.producer(value);
    return IsWrittenInInt8(graph_, uses_, value) ||
           (producer != kNone && OnlyMoves(graph_.nodes[producer]) &&
            ComesFromInt8(graph_.nodes[producer].inputs[0]));
  }

  bool GoesToInt8(ValueId value) const {
    return std::ranges::any_of(uses_.readers(value), [&](int index) {
      const Node& reader = graph_.nodes[index];
      return reader.int8() ||
             ((OnlyMoves(reader) || reader.kind == Kind::kClamp) && GoesToInt8(reader.outputs[0]));
    });
  }

  // ONNX Runtime takes a float layer between two roundings for one that was meant to be int8, and
  // rounds its weights itself, coarsely. A Clip without bounds keeps it from seeing that pattern.
  bool NeedsShielding(const Node& node) const {
    const std::string_view type = graph_.TypeOf(node);
    const bool has_weights =
        node.has_matrix() || type == "Conv" || type == "ConvTranspose" || type == "Gemm";
    return has_weights && !node.int8() && ComesFromInt8(node.inputs[0]) &&
           GoesToInt8(node.outputs[0]);
  }

  // The user's operator, on these names.
  NodeProto Rewired(const Node& node, const std::vector<std::string>& inputs) {
    NodeProto proto = given_.node(node.origins[0]);
    const std::vector<std::string> expected = InputNames(proto);
    size_t next = 0;
    for (std::string& name : *proto.mutable_input()) {
      if (!name.empty()) name = inputs[next++];
    }
    // A subgraph may read by name what was only a copy of another tensor.
    for (; next < inputs.size(); ++next) {
      if (inputs[next] == expected[next] || !restored_.insert(expected[next]).second) continue;
      *written_.add_node() = MakeNode("Identity", {inputs[next]}, {expected[next]});
    }
    // The integer pools have no such attribute.
    if (node.is_pool() && AllEqual(node.window.dilations, 1)) RemoveAttribute(proto, "dilations");
    return proto;
  }

  // The user's operator with its attributes, and with new operands.
  std::string AddLike(const Node& node, const std::vector<std::string>& inputs) {
    NodeProto proto = MakeNode(graph_.TypeOf(node), inputs, {""});
    *proto.mutable_attribute() = given_.node(node.origins[0]).attribute();
    return Add(std::move(proto), "result");
  }

  std::string Bias(const Node& node) {
    return node.int8() ? weights_.IntegerBias(node) : FloatBias(node);
  }
  std::string FloatBias(const Node& node) {
    return weights_.Constant(owner_, "bias", node.has_levels() ? node.fitted_bias : node.bias);
  }

  std::string WriteFC(const Node& node, const std::string& input) {
    if (graph_.TypeOf(node) == "Gemm" ||
        (graph_.input(node).fixed_rank && graph_.input(node).rank() == 2)) {
      NodeProto gemm = MakeNode("Gemm", {input, weights_.Matrix(node), Bias(node)}, {""});
      Set(gemm, "transB", 1);
      return Add(std::move(gemm), "result");
    }
    const std::string product =
        Add("MatMul", {input, weights_.Matrix(node, /*by_columns=*/true)}, "product");
    const bool needs_bias = node.int8() || !AllAre(node.bias, 0);
    return needs_bias ? Add("Add", {product, FloatBias(node)}, "result") : product;
  }

  std::string WriteAffine(const Node& node, std::string input) {
    Dims dims(node.axis == kLastAxis ? 1 : graph_.input(node).rank() - node.axis, 1);
    dims[0] = node.rows();
    const bool shifts = !AllAre(node.bias, 0);
    if (graph_.TypeOf(node) == "BatchNormalization") {
      NodeProto proto =
          MakeNode("BatchNormalization",
                   {input, weights_.Constant(owner_, "weight", node.weight), FloatBias(node),
                    weights_.Constant(owner_, "mean", Tensor::Zeros({node.rows()})),
                    weights_.Constant(owner_, "variance",
                                      FloatList(std::vector(node.rows(), 1 - kExactEpsilon)))},
                   {""});
      Set(proto, "epsilon", kExactEpsilon);
      return Add(std::move(proto), "result");
    }
    if (!shifts || !AllAre(node.weight, 1)) {
      input = Add("Mul", {input, weights_.Constant(owner_, "weight", node.weight.Reshaped(dims))},
                  "product");
    }
    return shifts ? Add("Add", {input, weights_.Constant(owner_, "bias", node.bias.Reshaped(dims))},
                        "result")
                  : input;
  }

  std::string WriteClamp(Interval clamp, const std::string& input) {
    if (clamp == kRelu) return Add("Relu", {input}, "clamped");
    const auto bound = [&](double number, std::string_view role) {
      return std::isfinite(number) ? weights_.Constant(owner_, role, FloatScalar(number)) : "";
    };
    return Add("Clip", {input, bound(clamp.low, "low"), bound(clamp.high, "high")}, "clamped");
  }

  // Returns the name of the result, which is the last node's.
  std::string WriteOperation(const Node& node, std::vector<std::string> inputs) {
    switch (node.kind) {
      case Kind::kConv:
        return AddLike(node, {inputs[0], weights_.Matrix(node), Bias(node)});
      case Kind::kFC:
        return WriteFC(node, inputs[0]);
      case Kind::kAffine:
        return WriteAffine(node, inputs[0]);
      case Kind::kLayerNorm:
        return AddLike(
            node, {inputs[0], weights_.Constant(owner_, "weight", node.weight), FloatBias(node)});
      case Kind::kClamp:
        return inputs[0];
      case Kind::kSum:
        return Add("Add", inputs, "result");
      case Kind::kIdentity:
        return Add("Identity", inputs, "result");
      default:
        return node.has_levels() ? weights_.TableRows(node, inputs[1])
                                 : Add(Rewired(node, inputs), "result");
    }
  }

  void Write(const Node& node) {
    std::vector<std::string> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId value : node.inputs)
      inputs.push_back(node.int8() ? Rounded(value) : graph_.values[value].name);
    owner_ = graph_.output(node).name;
    if (NeedsShielding(node)) inputs[0] = Add("Clip", {inputs[0]}, "shielded");
    if (node.kind == Kind::kOther) {
      NodeProto proto = Rewired(node, inputs);
      *written_.add_node() = std::move(proto);
      return;
    }
    std::string result = WriteOperation(node, std::move(inputs));
    if (node.clamp != kUnbounded) result = WriteClamp(node.clamp, result);
    // ONNX Runtime would move the rounding before the pool, whose integer kernel is 70 times slower
    // unless an int8 Conv comes before it.
    if (node.kind == Kind::kMaxPool && !node.int8() && GoesToInt8(node.outputs[0]))
      result = Add("Clip", {result}, "shielded");
    NodeProto& last = *written_.mutable_node()->rbegin();
    if (!node.origins.empty()) last.set_name(given_.node(node.origins[0]).name());
    if (WritesInt8(graph_, uses_, node)) {
      AddRounding(graph_.output(node), result, owner_);
    } else {
      last.set_output(0, owner_);
    }
  }

  const GraphProto& given_;
  const Graph& graph_;
  const Uses uses_;
  const bool signed_levels_;
  GraphProto& written_;
  WeightWriter weights_;
  std::string owner_;  // The output of the node that is being written, which names its parts.
  std::set<ValueId> rounded_;
  std::set<std::string> restored_;
};

// Drops the constants that nothing reads any more, and what was declared of tensors that are gone.
void DropUnused(Model& model) {
  GraphProto& graph = *model.proto.mutable_graph();
  std::set<std::string> needed;
  std::set<std::string> produced;
  for (const ValueInfoProto& output : graph.output()) needed.insert(output.name());
  for (NodeProto& node : *graph.mutable_node() | std::views::reverse) {
    if (std::ranges::none_of(node.output(),
                             [&](const std::string& name) { return needed.contains(name); }))
      node.Clear();
    for (const std::string& name : InputNames(node)) needed.insert(name);
    produced.insert(node.output().begin(), node.output().end());
  }
  EraseIf(*graph.mutable_node(), [](const NodeProto& node) { return !node.has_op_type(); });
  EraseIf(*graph.mutable_value_info(),
          [&](const ValueInfoProto& info) { return !produced.contains(info.name()); });
  std::erase_if(model.weights, [&](const auto& weight) { return !needed.contains(weight.first); });
}

}  // namespace

Model WriteModel(const Model& original, const Graph& graph, bool signed_levels) {
  Model model = original;
  model.source = "the int8 model";
  model.proto.mutable_graph()->clear_node();
  NodeWriter(original.proto.graph(), graph, signed_levels, model).Run();
  DropUnused(model);
  return model;
}

}  // namespace quantscope::convert::onnx
