// Small ONNX models, and tensors to run them on.
#pragma once

#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "convert/onnx/nodes.h"

namespace quantscope::convert::onnx {

inline Tensor Normals(const Dims& dims, unsigned seed = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Tensor tensor(DataType::kFloat32, dims);
  for (float& value : tensor.floats()) value = normal(random);
  return tensor;
}

inline std::vector<double> ValuesOf(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (int64_t index = 0; index < tensor.size(); ++index) values[index] = tensor.At(index);
  return values;
}

template <typename Value>
NodeProto With(NodeProto node, std::string_view attribute, const Value& value) {
  Set(node, attribute, value);
  return node;
}

// Its outputs, which are declared by name alone, are those of the last node.
inline GraphProto GraphOf(const std::vector<NodeProto>& nodes) {
  GraphProto graph;
  graph.set_name("graph");
  for (const NodeProto& node : nodes) *graph.add_node() = node;
  for (const std::string& name : nodes.back().output()) graph.add_output()->set_name(name);
  return graph;
}

// Its input is the float tensor "x", of any shape.
inline Model ModelOf(int opset, const std::vector<NodeProto>& nodes,
                     std::map<std::string, Tensor> weights = {}) {
  Model model = MakeModel(opset);
  *model.proto.mutable_graph() = GraphOf(nodes);
  *model.proto.mutable_graph()->add_input() = MakeValueInfo("x", DataType::kFloat32);
  model.weights = std::move(weights);
  return model;
}

inline NodeProto IfNode(const std::string& condition, const GraphProto& branch,
                        const std::string& output) {
  return With(With(MakeNode("If", {condition}, {output}), "then_branch", branch), "else_branch",
              branch);
}

inline Tensor True() {
  const bool value = true;
  return Tensor::CopyOf(DataType::kBool, {}, &value);
}

// Its weight "w" is large enough to be kept outside the message.
inline Model Layer(int opset = 13) {
  return ModelOf(opset, {MakeNode("MatMul", {"x", "w"}, {"y"})}, {{"w", Normals({32, 16})}});
}

inline std::string FileOf(const Model& model) { return Serialize(model, "m.onnx").at(0).second; }

}  // namespace quantscope::convert::onnx
