// The operators that create a lowered net's weights, and the two nets as the user gets them.
#pragma once

#include <span>
#include <vector>

#include "calibrate/int8/graph.h"
#include "calibrate/int8/lower.h"
#include "calibrate/model.h"

namespace quantscope::int8 {

// Fills and packs the weights of an int8 Conv or FC, which `op` runs. Packed weights cannot be
// stored, so the init net holds the levels and packs them as it loads.
std::vector<caffe2::OperatorDef> PackWeights(const Graph& graph, const Node& node,
                                             const caffe2::OperatorDef& op,
                                             std::span<const QuantParams> params);

// `original` supplies the constants that no pass changed, and the nets' names and settings.
Model Assemble(const Model& original, const Graph& graph, std::span<const QuantParams> params);

}  // namespace quantscope::int8
