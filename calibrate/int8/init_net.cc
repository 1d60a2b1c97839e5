#include "calibrate/int8/init_net.h"

#include <ranges>

#include "calibrate/int8/aten.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/operators.h"

namespace quantscope::int8 {
namespace {

caffe2::OperatorDef FloatFill(const std::string& name, const at::Tensor& contiguous) {
  caffe2::OperatorDef op = MakeOp("GivenTensorFill", {}, name);
  Set(op, "shape", contiguous.sizes().vec());
  caffe2::Argument& values = *op.add_arg();
  values.set_name("values");
  const float* first = contiguous.data_ptr<float>();
  values.mutable_floats()->Add(first, first + contiguous.numel());
  return op;
}

caffe2::OperatorDef ByteFill(const std::string& name, const at::Tensor& bytes, QuantParams params) {
  caffe2::OperatorDef op = MakeOp("Int8GivenTensorFill", {}, name);
  Set(op, "shape", bytes.sizes().vec());
  Set(op, "values", std::string(static_cast<const char*>(bytes.data_ptr()), bytes.numel()));
  Set(op, "Y_scale", params.scale);
  Set(op, "Y_zero_point", params.zero_point);
  return op;
}

// An int8 tensor has one scale, and the engine gives groups their own only when it quantizes float
// weights itself. So the levels are expanded to floats from which it recovers exactly their grids.
void ExpandGroups(const Graph& graph, const Node& node, const std::string& weight,
                  std::vector<caffe2::OperatorDef>& ops) {
  std::vector<float> scales;
  std::vector<float> lows;
  for (const WeightGrid::Row& row : node.grid.rows) {
    scales.push_back(row.scale);
    lows.push_back(static_cast<float>(row.low));
  }
  const at::Tensor bytes = (node.levels - at::tensor(lows).unsqueeze(1)).to(at::kByte);
  const std::string levels = graph.Derive(weight, "levels");
  ops.push_back(ByteFill(levels, ArrangeMatrix(graph, node, bytes), {.scale = 1}));
  ops.push_back(MakeOp("Int8Dequantize", {levels}, weight, kEngine));
  for (const auto& [type, role, numbers] :
       {std::tuple("Add", "lows", lows), std::tuple("Mul", "scales", scales)}) {
    ops.push_back(FloatFill(graph.Derive(weight, role), at::tensor(numbers)));
    ops.push_back(MakeOp(type, {weight, graph.Derive(weight, role)}, weight));
    Set(ops.back(), "broadcast", 1);
    Set(ops.back(), "axis", 0);
  }
}

// A net with the name and settings of `original`, and nothing in it.
caffe2::NetDef EmptyLike(const caffe2::NetDef& original) {
  caffe2::NetDef net;
  if (original.has_name()) net.set_name(original.name());
  if (original.has_type()) net.set_type(original.type());
  if (original.has_num_workers()) net.set_num_workers(original.num_workers());
  if (original.has_device_option()) *net.mutable_device_option() = original.device_option();
  *net.mutable_arg() = original.arg();
  return net;
}

// The operators of the user's init net, and the hoisted ones, that lead to the `needed` blobs.
void KeepInitOps(const caffe2::NetDef& original, const Graph& graph, std::set<std::string> needed,
                 caffe2::NetDef& init_net) {
  std::vector<const caffe2::OperatorDef*> kept;
  const auto visit = [&](const caffe2::OperatorDef& op) {
    if (std::ranges::none_of(op.output(),
                             [&](const auto& blob) { return needed.contains(blob); })) {
      return;
    }
    needed.insert(op.input().begin(), op.input().end());
    kept.push_back(&op);
  };
  std::for_each(graph.hoisted.rbegin(), graph.hoisted.rend(), visit);
  std::for_each(original.op().rbegin(), original.op().rend(), visit);
  for (const auto* op : kept | std::views::reverse) *init_net.add_op() = *op;
}

// Caffe2's Predictor feeds by position, so the user's inputs keep their order and come first.
void DeclareInterface(const caffe2::NetDef& original, const Graph& graph, caffe2::NetDef& net) {
  std::set<std::string> known;
  const auto declare = [&](const std::string& blob) {
    if (known.insert(blob).second) net.add_external_input(blob);
  };
  std::set<std::string> inputs;
  for (const ValueId value : graph.inputs) inputs.insert(graph.values[value].name);
  for (const auto& blob : original.external_input()) {
    if (inputs.contains(blob)) declare(blob);
  }
  std::ranges::for_each(inputs, declare);
  for (const auto& op : net.op()) {
    std::ranges::for_each(op.input(), declare);
    known.insert(op.output().begin(), op.output().end());
  }
  for (const ValueId value : graph.outputs) {
    declare(graph.values[value].name);
    net.add_external_output(graph.values[value].name);
  }
}

}  // namespace

std::vector<caffe2::OperatorDef> PackWeights(const Graph& graph, const Node& node,
                                             const caffe2::OperatorDef& op,
                                             std::span<const QuantParams> params) {
  const std::string weight = graph.Derive(graph.output(node).name, "weight");
  std::vector<caffe2::OperatorDef> ops{FloatFill(op.input(2), node.bias.contiguous())};
  caffe2::OperatorDef pack =
      MakeOp(node.kind == Kind::kFC ? "Int8FCPackWeight" : "Int8ConvPackWeight", {weight},
             op.input(1), kEngine);
  // Both operators must agree on the geometry and on the number of scales.
  for (const auto& argument : op.arg()) {
    if (!argument.name().starts_with("Y_") && argument.name() != "dequantize_output") {
      *pack.add_arg() = argument;
    }
  }

  if (!node.grid.per_group) {
    constexpr int kZeroPoint = 128;
    const at::Tensor bytes = (node.levels + kZeroPoint).to(at::kByte);
    ops.push_back(
        ByteFill(weight, ArrangeMatrix(graph, node, bytes), {node.grid.rows[0].scale, kZeroPoint}));
    ops.push_back(pack);
    return ops;
  }
  ExpandGroups(graph, node, weight, ops);
  Set(pack, "weight_precision", node.grid.bits);
  if (node.kind == Kind::kFC && Has(op, "Y_scale")) {
    // Left to itself, the FC would quantize every bias with the first row's scale.
    pack.add_input(op.input(2));
    Set(pack, "in_scale", params[node.inputs[0]].scale);
  }
  ops.push_back(pack);
  ops.push_back(MakeOp("Free", {weight}, weight));
  return ops;
}

Model Assemble(const Model& original, const Graph& graph, std::span<const QuantParams> params) {
  const Program program = Lower(graph, params);
  Model model{EmptyLike(original.init_net), EmptyLike(original.predict_net)};
  for (const Stage& stage : program.stages) {
    for (const auto& op : stage.before) *model.predict_net.add_op() = op;
    *model.predict_net.add_op() = stage.op;
    for (const auto& op : stage.after) *model.predict_net.add_op() = op;
  }
  DeclareInterface(original.predict_net, graph, model.predict_net);

  std::set<std::string> needed = graph.named;
  needed.insert(model.predict_net.external_input().begin(),
                model.predict_net.external_input().end());
  KeepInitOps(original.init_net, graph, std::move(needed), model.init_net);
  for (const auto& [name, tensor] : program.constants)
    *model.init_net.add_op() = FloatFill(name, tensor);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!node.has_levels()) continue;
    for (auto& op : PackWeights(graph, node, program.stages[index].op, params)) {
      *model.init_net.add_op() = std::move(op);
    }
  }
  MoveToCpu(model.init_net);
  MoveToCpu(model.predict_net);
  return model;
}

}  // namespace quantscope::int8
