#include "convert/onnx/read_graph.h"

#include <queue>
#include <unordered_map>

#include "convert/evaluation.h"
#include "convert/onnx/node_runtime.h"
#include "convert/onnx/nodes.h"
#include "quant/fail.h"

namespace quantscope::convert::onnx {
namespace {

bool IsPure(const NodeProto& node) {
  return IsStandard(node) && Subgraphs(node).empty() && !IsRandom(node);
}

void DeclareShape(const Input& input, Value& value) {
  if (!input.dims) return;
  value.fixed_rank = true;
  for (const int64_t length : *input.dims)
    value.extents.push_back(length < 0 ? Extent{.unknown = 0} : Extent{.offset = length});
}

}  // namespace

void SortNodes(Model& model) {
  auto& nodes = *model.proto.mutable_graph()->mutable_node();
  std::unordered_map<std::string, int> producers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : OutputNames(nodes[index])) producers[name] = index;
  }
  std::vector<std::vector<int>> readers(nodes.size());
  std::vector<int> waiting_for(nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>>
      ready;  // A sorted graph stays as it is.
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : InputNames(nodes[index])) {
      if (!producers.contains(name)) continue;
      readers[producers[name]].push_back(index);
      ++waiting_for[index];
    }
    if (waiting_for[index] == 0) ready.push(index);
  }
  std::remove_reference_t<decltype(nodes)> sorted;
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    *sorted.Add() = std::move(nodes[index]);
    for (const int reader : readers[index]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }
  if (sorted.size() < nodes.size()) Fail("{}: its nodes form a cycle", model.source);
  nodes = std::move(sorted);
}

Graph ReadGraph(const Model& model, const Runtime& runtime) {
  const GraphProto& proto = model.proto.graph();
  Graph graph;
  std::unordered_map<std::string, ValueId> ids;
  const auto define = [&](const std::string& name, int write) {
    return ids[name] = graph.Add({.name = name, .keys = {{name, write}}});
  };
  const auto read = [&](const std::string& name) {
    if (const auto found = ids.find(name); found != ids.end()) return found->second;
    Value& constant = graph.values[define(name, 0)];
    constant.is_constant = true;
    if (model.weights.contains(name)) constant.contents = model.weights.at(name);
    return ids[name];
  };

  for (const Input& input : InputsOf(model)) {
    graph.inputs.push_back(define(input.name, 0));
    DeclareShape(input, graph.values.back());
  }
  for (const NodeProto& given : proto.node()) {
    Node node{.origins = {static_cast<int>(graph.operators.size())}, .pure = IsPure(given)};
    graph.operators.push_back({given.op_type(), given.name(), OutputNames(given)});
    for (const std::string& name : InputNames(given)) node.inputs.push_back(read(name));
    for (const std::string& name : OutputNames(given)) node.outputs.push_back(define(name, 1));
    if (IsStandard(given) && (given.op_type() == "Shape" || given.op_type() == "Size"))
      node.kind = Kind::kShape;
    const std::optional<Tensor> constant = ConstantValue(given);
    if (!constant) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    graph.values.back().is_constant = true;
    graph.values.back().contents = *constant;
    graph.operators.back().why_removed = "constant";
    graph.constant_nodes.push_back(std::move(node));
  }
  for (const ValueInfoProto& output : proto.output()) graph.outputs.push_back(read(output.name()));

  const std::unordered_set<std::string> inner = NamesRead(proto);
  std::vector<std::string> names(inner.begin(), inner.end());
  for (const Value& value : graph.values) names.push_back(value.name);
  graph.ChooseSeparator(names);
  FoldConstants(graph, runtime);
  return graph;
}

}  // namespace quantscope::convert::onnx
