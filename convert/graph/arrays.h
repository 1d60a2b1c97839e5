// Float tensors as Eigen arrays and matrices, and their products.
#pragma once

#include <Eigen/Core>

#include "convert/graph/graph.h"

namespace quantscope::convert {

using Array = Eigen::ArrayXf;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using LevelMatrix = Eigen::Matrix<int16_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline Eigen::Map<Array> AsArray(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.size()};
}

inline Eigen::Map<Matrix> AsMatrix(const Tensor& tensor, int64_t columns) {
  return {tensor.data<float>(), tensor.size() / columns, columns};
}

inline Eigen::Map<Matrix> WeightsOf(const Node& node) {
  return AsMatrix(node.weight, node.columns());
}

template <typename Expression>
Tensor ToTensor(const Eigen::ArrayBase<Expression>& elements, Dims dims) {
  Tensor tensor(DataType::kFloat32, std::move(dims));
  AsArray(tensor) = elements;
  return tensor;
}

template <typename Expression>
Tensor ToTensor(const Eigen::ArrayBase<Expression>& elements) {
  return ToTensor(elements, {elements.size()});
}

// A matrix in memory, or its transpose.
struct Operand {
  template <typename Expression>
  Operand(const Eigen::MatrixBase<Expression>& matrix)  // NOLINT(google-explicit-constructor)
      : data(matrix.derived().data()),
        rows(matrix.rows()),
        columns(matrix.cols()),
        stride(matrix.outerStride()),
        transposed(!Expression::IsRowMajor) {}

  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  bool transposed;
};

// result += factor * a * b, and result = a * b. oneDNN computes them with the widest vectors that
// the processor has, which Eigen chooses only when compiling.
void MultiplyAdd(Operand a, Operand b, float factor, Eigen::Ref<Matrix> result);
void Multiply(Operand a, Operand b, Eigen::Ref<Matrix> result);
Matrix Multiply(Operand a, Operand b);

}  // namespace quantscope::convert
