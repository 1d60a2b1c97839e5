// Reading, making and walking ONNX's nodes.
#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "convert/onnx/model.h"
#include "convert/onnx/tensors.h"

namespace quantscope::convert::onnx {

// Null if the node has none of that name.
const AttributeProto* FindAttribute(const NodeProto& node, std::string_view name);
int64_t GetInt(const NodeProto& node, std::string_view name, int64_t fallback);
float GetFloat(const NodeProto& node, std::string_view name, float fallback);
std::string GetString(const NodeProto& node, std::string_view name, std::string_view fallback = "");
Dims GetInts(const NodeProto& node, std::string_view name, Dims fallback = {});
std::vector<float> GetFloats(const NodeProto& node, std::string_view name);

void RemoveAttribute(NodeProto& node, std::string_view name);
// An attribute without a value yet, in place of any other of that name.
AttributeProto& NewAttribute(NodeProto& node, std::string_view name,
                             AttributeProto::AttributeType type);

void Set(NodeProto& node, std::string_view name, std::integral auto value) {
  NewAttribute(node, name, AttributeProto::INT).set_i(value);
}
void Set(NodeProto& node, std::string_view name, std::floating_point auto value) {
  NewAttribute(node, name, AttributeProto::FLOAT).set_f(value);
}
void Set(NodeProto& node, std::string_view name, std::string_view value);
void Set(NodeProto& node, std::string_view name, const Dims& values);
void Set(NodeProto& node, std::string_view name, std::initializer_list<int64_t> values);
void Set(NodeProto& node, std::string_view name, const std::vector<float>& values);
void Set(NodeProto& node, std::string_view name, const Tensor& value);
void Set(NodeProto& node, std::string_view name, const GraphProto& value);

NodeProto MakeNode(std::string_view type, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs);
// A model with an empty graph, in the oldest version of the format that suits the opset.
Model MakeModel(int opset);

bool IsStandardDomain(std::string_view domain);
inline bool IsStandard(const NodeProto& node) { return IsStandardDomain(node.domain()); }

// Whether it may give other results each time.
bool IsRandom(const NodeProto& node);
// Whether the optional input at this position is given.
inline bool HasInput(const NodeProto& node, int index) {
  return index < node.input_size() && !node.input(index).empty();
}

// What a Constant node holds, if that is a dense tensor of a type that DataType has.
std::optional<Tensor> ConstantValue(const NodeProto& node);

// The graphs in the node's own attributes, such as the branches of an If.
std::vector<const GraphProto*> Subgraphs(const NodeProto& node);
std::vector<GraphProto*> MutableSubgraphs(NodeProto& node);

// The names that the node's subgraphs read from around it, each once, in the order of first use.
std::vector<std::string> OuterReads(const NodeProto& node);
// The names that the graph's nodes and their subgraphs read, and its outputs.
std::unordered_set<std::string> NamesRead(const GraphProto& graph);

// Visits every initializer and tensor attribute, in subgraphs and functions too.
void ForEachTensor(ModelProto& model, const std::function<void(TensorProto&)>& visit);

template <typename Message, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<Message>& list, Predicate unwanted) {
  list.erase(std::remove_if(list.begin(), list.end(), unwanted), list.end());
}

void DropInitializersFromInputs(GraphProto& graph);

// Gives names that no tensor or node of a model has, and none twice.
class Names {
 public:
  Names() = default;
  explicit Names(const Model& model);

  void Reserve(const std::string& name) { taken_.insert(name); }
  // `wanted` itself if it is free, or else with a number after it.
  std::string Fresh(const std::string& wanted);

 private:
  void ReserveAll(const GraphProto& graph);

  std::unordered_set<std::string> taken_{""};
};

}  // namespace quantscope::convert::onnx
