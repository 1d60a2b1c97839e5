// What every reader does to turn a node into one of the layers of graph.h, and every writer to
// turn it back.
#pragma once

#include <span>

#include "convert/graph/graph.h"

namespace quantscope::convert {

// Whether the node maps one activation to another, with only float constants for its other inputs
// and nothing that needs its other outputs.
bool CanBeLayer(const Graph& graph, const Uses& uses, const Node& node);

// Each of these gives the node its kind and its weights, and leaves it one input and one output.
// An undefined `bias` or `shift` stands for zeros.

// The matrix has a first axis of rows, and comes from the node's second input.
void MakeMatrixLayer(Node& node, Kind kind, const Tensor& matrix, const Tensor& bias);
void MakeChannelLayer(Node& node, Kind kind, const Tensor& scale, const Tensor& shift);
// `constants` are the scale, shift, mean and variance.
void MakeBatchNorm(Node& node, std::span<const Tensor, 4> constants, double epsilon);
// Bounds that leave out zero cannot be a quantization range, so such a node stays elementwise.
void MakeClamp(Node& node, Interval bounds);

// An Affine is a batch normalisation with this epsilon and a variance of 1 less it. The two add up
// exactly.
inline constexpr float kExactEpsilon = 1.0F / 1024;

bool AllAre(const Tensor& floats, float number);

// The axes from `first` to the last, and axes that may count from the end as they count from 0.
std::vector<int> AxesFrom(int first, int rank);
template <typename Integer>
std::vector<int> FromFront(const std::vector<Integer>& axes, int rank) {
  std::vector<int> result;
  result.reserve(axes.size());
  for (const Integer axis : axes) result.push_back(static_cast<int>(axis < 0 ? axis + rank : axis));
  return result;
}

}  // namespace quantscope::convert
