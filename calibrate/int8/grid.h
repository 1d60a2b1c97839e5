// Chooses the levels for a layer's weights.
//
// There are two forms. One symmetric scale for the whole layer gives nearly 8 bits, since only a
// few pairs of neighbours are large enough to saturate (engine.h). A scale for each Conv group or
// FC row must be the engine's own, which spans the extremes, and so is safe only at 7 bits.
#pragma once

#include <vector>

#include "calibrate/int8/graph.h"
#include "calibrate/int8/profile.h"
#include "quant/params.h"

namespace quantscope::int8 {

inline constexpr int kLargestLevel = 127;

inline double RoundingVariance(double step) { return step * step / 12; }

// The variance that is left of a weight's rounding error once other weights have made up for it.
inline double WeightNoiseVariance(double step) { return 0.3 * RoundingVariance(step); }

// For each column, the one whose product the engine adds to its own in 16 bits, or kNone.
std::vector<int64_t> Partners(const Graph& graph, const Node& node);

WeightGrid ChooseGrid(const Graph& graph, const Node& node, const std::vector<Channels>& channels,
                      const QuantParams& input, bool vnni_only);

}  // namespace quantscope::int8
