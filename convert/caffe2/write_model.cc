#include "convert/caffe2/write_model.h"

#include <ranges>
#include <set>

#include "convert/caffe2/write_predict_net.h"

namespace quantscope::convert::c2 {
namespace {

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

// The operators of the user's init net, and the `moved` ones, that lead to the `needed` blobs.
void KeepInitOps(const caffe2::NetDef& original, const std::vector<caffe2::OperatorDef>& moved,
                 std::set<std::string> needed, caffe2::NetDef& init_net) {
  std::vector<const caffe2::OperatorDef*> kept;
  const auto visit = [&](const caffe2::OperatorDef& op) {
    if (std::ranges::none_of(op.output(),
                             [&](const auto& blob) { return needed.contains(blob); })) {
      return;
    }
    needed.insert(op.input().begin(), op.input().end());
    kept.push_back(&op);
  };
  std::for_each(moved.rbegin(), moved.rend(), visit);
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

Model WriteModel(const Model& original, const caffe2::NetDef& net, const Graph& graph) {
  Model model{EmptyLike(original.init_net), EmptyLike(original.predict_net)};
  WeightWriter weights(graph);
  for (auto& op : WriteOperators(net, graph, weights)) *model.predict_net.add_op() = std::move(op);
  DeclareInterface(original.predict_net, graph, model.predict_net);

  std::set<std::string> needed(model.predict_net.external_input().begin(),
                               model.predict_net.external_input().end());
  for (const Node& node : graph.nodes) {
    if (node.kind != Kind::kOther) continue;
    for (const ValueId value : node.inputs) {  // A subnet's reads are declared nowhere.
      if (graph.values[value].contents.defined()) needed.insert(graph.values[value].name);
    }
  }
  std::vector<caffe2::OperatorDef> moved;
  moved.reserve(graph.constant_nodes.size());
  for (const Node& node : graph.constant_nodes) moved.push_back(AsGiven(net, graph, node));
  KeepInitOps(original.init_net, moved, std::move(needed), model.init_net);
  for (auto& op : weights.Take()) *model.init_net.add_op() = std::move(op);
  MoveToCpu(model.init_net);
  MoveToCpu(model.predict_net);
  return model;
}

}  // namespace quantscope::convert::c2
