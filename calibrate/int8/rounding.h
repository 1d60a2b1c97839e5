// Rounds a layer's weights so that its outputs, and not the weights themselves, stay close.
//
// With X the inputs that the int8 net really delivers and Y the float net's results, it looks for
// levels Q and a bias b that make |X Q' + b - Y|^2 small. That makes up for errors of earlier
// layers too. Columns go in blocks, which keeps the time linear in their number. In a block, with
// X'X = U'U by Cholesky, the error is |U e - z|^2 for a change e to the weights. U is triangular,
// so rounding from the last column to the first lets each offset the errors of those before it:
// Babai's nearest-plane method, known for networks as GPTQ.
#pragma once

#include <span>

#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

struct RoundingProblem {
  at::Tensor inputs;   // [samples, columns]. Overwritten.
  at::Tensor targets;  // [samples, rows]
  at::Tensor weight;   // [rows, columns]
  at::Tensor bias;     // [rows]
  std::span<const WeightGrid::Row> grid;
  std::span<const int64_t> partners;  // Empty if pairs may saturate.
};

struct RoundedLayer {
  at::Tensor levels;  // int16
  at::Tensor bias;
};

RoundedLayer RoundWeights(const RoundingProblem& problem);

}  // namespace quantscope::int8
