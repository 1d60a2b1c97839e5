// The initializers of a model that is being written, and the nodes that expand them.
#pragma once

#include <map>
#include <string>

#include "convert/graph/graph.h"
#include "convert/onnx/model.h"

namespace quantscope::convert::onnx {

// Each function returns the name of its result.
class WeightWriter {
 public:
  WeightWriter(const Graph& graph, Model& model) : graph_(graph), model_(model) {}

  // Layers that share their weights get the same initializer.
  std::string Constant(const std::string& owner, std::string_view role, const Tensor& tensor);

  // The matrix of a Conv, FC or table in the node's precision, as its operator reads it. With
  // `by_columns` it is transposed, as for MatMul.
  std::string Matrix(const Node& node, bool by_columns = false);

  // The rows at `indices` of a table that is stored in int8, as floats.
  std::string TableRows(const Node& node, const std::string& indices);

  // An int8 Conv or Gemm adds its bias as 32-bit integers, at the product of the two scales.
  std::string IntegerBias(const Node& node);

 private:
  Tensor Arranged(const Node& node, const Tensor& matrix, bool by_columns) const;
  std::string Dequantized(const Node& node, std::string_view role, const Tensor& levels,
                          const std::vector<float>& scales, int axis);
  std::string Expanded(const std::string& name, const std::string& levels,
                       const std::string& scales);

  const Graph& graph_;
  Model& model_;
  std::map<std::pair<DataType, uint64_t>, std::string> constants_;  // By a hash of their contents.
};

}  // namespace quantscope::convert::onnx
