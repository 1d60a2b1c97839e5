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

  struct Table {
    std::string levels;
    std::string scales;  // A column, with one for each row.
  };
  Table Int8Table(const Node& node);

  // An int8 Conv or Gemm adds its bias as 32-bit integers, at the product of the two scales.
  std::string IntegerBias(const Node& node);

 private:
  Tensor Arranged(const Node& node, const Tensor& matrix, bool by_columns) const;
  std::string Dequantized(const Node& node, std::string_view role, const Tensor& levels,
                          const std::vector<float>& scales, int axis);

  const Graph& graph_;
  Model& model_;
  std::map<std::pair<DataType, uint64_t>, std::string> constants_;  // By a hash of their contents.
};

}  // namespace quantscope::convert::onnx
