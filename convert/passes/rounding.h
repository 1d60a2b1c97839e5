// Rounds a layer's weights so that its outputs, and not the weights themselves, stay close.
//
// Before: float weights W, and a grid.
// After:  levels Q and a bias b that make |Q X + b - Y|^2 small, where X holds the inputs that the
//         int8 net really delivers and Y the float net's results.
//
// That makes up for errors of earlier layers too. Columns go in blocks, which keeps the time linear
// in their number. In a block, with X X' = U'U by Cholesky, the error is |U e - z|^2 for a change e
// to a row of weights. U is triangular, so rounding from the last column to the first lets each
// offset the errors of those before it: Babai's nearest-plane method, known for networks as GPTQ.
#pragma once

#include <span>

#include "convert/graph/arrays.h"

namespace quantscope::convert {

// One group of a layer.
struct RoundingProblem {
  Eigen::Ref<Matrix> inputs;   // [columns, samples]. Overwritten, as is the next.
  Eigen::Ref<Matrix> targets;  // [rows, samples]
  Eigen::Ref<const Matrix> weight;
  Eigen::Ref<const Array> bias;
  std::span<const WeightGrid::Row> grid;
  const WeightRule& rule;
  bool compensates = true;  // If not, each weight goes to its nearest level whatever the data.
};

struct RoundedLayer {
  LevelMatrix levels;
  Array bias;
};

RoundedLayer RoundWeights(RoundingProblem problem);

// Each weight on its nearest level that the grid allows.
LevelMatrix RoundToNearest(const Eigen::Ref<const Matrix>& weight,
                           std::span<const WeightGrid::Row> grid, const WeightRule& rule);

}  // namespace quantscope::convert
