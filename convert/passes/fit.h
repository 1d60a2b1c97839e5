// Fits each layer's levels to the inputs that will really reach it.
//
// Before: layers with grids, and values with ranges.
// After:  each such layer has its levels and the bias that goes with them.
//
// The float net and the int8 net run side by side on the samples, a node at a time. The int8 net is
// simulated in float, by rounding where the engine will. At each layer, the patches of the one and
// the results of the other go to rounding.h.
#pragma once

#include <span>
#include <vector>

#include "convert/graph/batch.h"
#include "convert/graph/graph.h"
#include "convert/runtime.h"

namespace quantscope::convert {

// Returns, by value, a histogram of what the int8 net rounds.
std::vector<Histogram> FitWeights(Graph& graph, const Runtime& runtime,
                                  std::span<const Batch> batches);

// The float weights that a fitted layer's levels stand for.
Tensor RoundedWeights(const Node& node);

// Each element on its nearest level, as a float.
Tensor Rounded(const Tensor& tensor, const QuantParams& params);

}  // namespace quantscope::convert
