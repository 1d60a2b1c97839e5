#include "convert/onnx/nodes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace quantscope::convert::onnx {
namespace {

using NameSet = std::unordered_set<std::string>;
using TensorVisitor = std::function<void(TensorProto&)>;

NameSet InitializerNames(const GraphProto& graph) {
  NameSet names;
  for (const TensorProto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) names.insert(sparse.values().name());
  return names;
}

NameSet NamesDefined(const GraphProto& graph) {
  NameSet names = InitializerNames(graph);
  for (const ValueInfoProto& input : graph.input()) names.insert(input.name());
  for (const auto& node : graph.node()) names.insert(node.output().begin(), node.output().end());
  return names;
}

std::vector<std::string> ReadsInOrder(const GraphProto& graph) {
  std::vector<std::string> names;
  for (const NodeProto& node : graph.node()) {
    names.insert(names.end(), node.input().begin(), node.input().end());
    std::ranges::move(OuterReads(node), std::back_inserter(names));
  }
  for (const ValueInfoProto& output : graph.output()) names.push_back(output.name());
  std::erase(names, "");
  return names;
}

void VisitTensors(GraphProto& graph, const TensorVisitor& visit);

void VisitTensors(SparseTensorProto& sparse, const TensorVisitor& visit) {
  if (sparse.has_values()) visit(*sparse.mutable_values());
  if (sparse.has_indices()) visit(*sparse.mutable_indices());
}

void VisitTensors(AttributeProto& attribute, const TensorVisitor& visit) {
  if (attribute.has_t()) visit(*attribute.mutable_t());
  if (attribute.has_g()) VisitTensors(*attribute.mutable_g(), visit);
  if (attribute.has_sparse_tensor()) VisitTensors(*attribute.mutable_sparse_tensor(), visit);
  for (TensorProto& tensor : *attribute.mutable_tensors()) visit(tensor);
  for (GraphProto& graph : *attribute.mutable_graphs()) VisitTensors(graph, visit);
  for (auto& sparse : *attribute.mutable_sparse_tensors()) VisitTensors(sparse, visit);
}

void VisitTensors(NodeProto& node, const TensorVisitor& visit) {
  for (AttributeProto& attribute : *node.mutable_attribute()) VisitTensors(attribute, visit);
}

void VisitTensors(GraphProto& graph, const TensorVisitor& visit) {
  for (TensorProto& tensor : *graph.mutable_initializer()) visit(tensor);
  for (auto& sparse : *graph.mutable_sparse_initializer()) VisitTensors(sparse, visit);
  for (NodeProto& node : *graph.mutable_node()) VisitTensors(node, visit);
}

}  // namespace

const AttributeProto* FindAttribute(const NodeProto& node, std::string_view name) {
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

int64_t GetInt(const NodeProto& node, std::string_view name, int64_t fallback) {
  const AttributeProto* attribute = FindAttribute(node, name);
  return attribute ? attribute->i() : fallback;
}

float GetFloat(const NodeProto& node, std::string_view name, float fallback) {
  const AttributeProto* attribute = FindAttribute(node, name);
  return attribute ? attribute->f() : fallback;
}

std::string GetString(const NodeProto& node, std::string_view name, std::string_view fallback) {
  const AttributeProto* attribute = FindAttribute(node, name);
  return attribute ? attribute->s() : std::string(fallback);
}

Dims GetInts(const NodeProto& node, std::string_view name, Dims fallback) {
  const AttributeProto* attribute = FindAttribute(node, name);
  return attribute ? Dims(attribute->ints().begin(), attribute->ints().end()) : std::move(fallback);
}

std::vector<float> GetFloats(const NodeProto& node, std::string_view name) {
  const AttributeProto* attribute = FindAttribute(node, name);
  if (!attribute) return {};
  return {attribute->floats().begin(), attribute->floats().end()};
}

void RemoveAttribute(NodeProto& node, std::string_view name) {
  EraseIf(*node.mutable_attribute(), [&](const auto& each) { return each.name() == name; });
}

AttributeProto& NewAttribute(NodeProto& node, std::string_view name,
                             AttributeProto::AttributeType type) {
  RemoveAttribute(node, name);
  AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(std::string(name));
  attribute.set_type(type);
  return attribute;
}

void Set(NodeProto& node, std::string_view name, std::string_view value) {
  NewAttribute(node, name, AttributeProto::STRING).set_s(std::string(value));
}

void Set(NodeProto& node, std::string_view name, const Dims& values) {
  NewAttribute(node, name, AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
}

void Set(NodeProto& node, std::string_view name, std::initializer_list<int64_t> values) {
  Set(node, name, Dims(values));
}

void Set(NodeProto& node, std::string_view name, const std::vector<float>& values) {
  AttributeProto& attribute = NewAttribute(node, name, AttributeProto::FLOATS);
  attribute.mutable_floats()->Add(values.begin(), values.end());
}

void Set(NodeProto& node, std::string_view name, const Tensor& value) {
  *NewAttribute(node, name, AttributeProto::TENSOR).mutable_t() = ToProto(value);
}

void Set(NodeProto& node, std::string_view name, const GraphProto& value) {
  *NewAttribute(node, name, AttributeProto::GRAPH).mutable_g() = value;
}

NodeProto MakeNode(std::string_view type, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs) {
  NodeProto node;
  node.set_op_type(std::string(type));
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.mutable_output()->Add(outputs.begin(), outputs.end());
  return node;
}

Model MakeModel(int opset) {
  // The first opset that was released with each version of the format, from version 3 on.
  constexpr std::array kFirstOpsets{1, 9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  Model model;
  model.proto.set_ir_version(std::ranges::upper_bound(kFirstOpsets, opset) - kFirstOpsets.begin() +
                             2);
  model.proto.add_opset_import()->set_version(opset);
  model.proto.mutable_graph()->set_name("main");
  return model;
}

bool IsStandardDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

bool IsRandom(const NodeProto& node) {
  const std::string& type = node.op_type();
  return type.starts_with("Random") || type == "Bernoulli" || type == "Multinomial" ||
         type == "Dropout";
}

std::optional<Tensor> ConstantValue(const NodeProto& node) {
  if (!IsStandard(node) || node.op_type() != "Constant" || node.attribute_size() != 1) return {};
  const AttributeProto& value = node.attribute(0);
  if (value.name() == "value_float") return FloatScalar(value.f());
  if (value.name() == "value_floats") return FloatList(GetFloats(node, value.name()));
  if (value.name() == "value_int") return Int64List({value.i()}).Reshaped({});
  if (value.name() == "value_ints") return Int64List(GetInts(node, value.name()));
  if (FromOnnxType(value.t().data_type()) == DataType::kOpaque) return {};
  return ToTensor(value.t());
}

std::vector<const GraphProto*> Subgraphs(const NodeProto& node) {
  std::vector<const GraphProto*> graphs;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) graphs.push_back(&attribute.g());
    for (const GraphProto& graph : attribute.graphs()) graphs.push_back(&graph);
  }
  return graphs;
}

std::vector<GraphProto*> MutableSubgraphs(NodeProto& node) {
  std::vector<GraphProto*> graphs;
  for (const GraphProto* graph : Subgraphs(node)) graphs.push_back(const_cast<GraphProto*>(graph));
  return graphs;
}

std::vector<std::string> OuterReads(const NodeProto& node) {
  std::vector<std::string> names;
  NameSet listed;
  for (const GraphProto* graph : Subgraphs(node)) {
    const NameSet own = NamesDefined(*graph);
    for (std::string& name : ReadsInOrder(*graph)) {
      if (!own.contains(name) && listed.insert(name).second) names.push_back(std::move(name));
    }
  }
  return names;
}

NameSet NamesRead(const GraphProto& graph) {
  const std::vector<std::string> names = ReadsInOrder(graph);
  return {names.begin(), names.end()};
}

void ForEachTensor(ModelProto& model, const TensorVisitor& visit) {
  VisitTensors(*model.mutable_graph(), visit);
  for (FunctionProto& function : *model.mutable_functions()) {
    for (NodeProto& node : *function.mutable_node()) VisitTensors(node, visit);
    for (auto& attribute : *function.mutable_attribute_proto()) VisitTensors(attribute, visit);
  }
}

void DropInitializersFromInputs(GraphProto& graph) {
  const NameSet constants = InitializerNames(graph);
  EraseIf(*graph.mutable_input(),
          [&](const auto& each) { return constants.contains(each.name()); });
}

Names::Names(const Model& model) {
  for (const auto& [name, weight] : model.weights) Reserve(name);
  ReserveAll(model.proto.graph());
}

void Names::ReserveAll(const GraphProto& graph) {
  taken_.merge(NamesDefined(graph));
  for (const ValueInfoProto& value : graph.value_info()) Reserve(value.name());
  for (const ValueInfoProto& output : graph.output()) Reserve(output.name());
  for (const NodeProto& node : graph.node()) {
    Reserve(node.name());
    for (const GraphProto* subgraph : Subgraphs(node)) ReserveAll(*subgraph);
  }
}

std::string Names::Fresh(const std::string& wanted) {
  std::string name = wanted;
  for (int number = 2; !taken_.insert(name).second; ++number) {
    name = fmt::format("{}_{}", wanted, number);
  }
  return name;
}

}  // namespace quantscope::convert::onnx
