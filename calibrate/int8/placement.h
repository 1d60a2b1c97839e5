// Decides which nodes run in int8 and which run channels-last.
//
// Both are boolean variables, and every cost (a node's time, a conversion between neighbours that
// differ, the noise that rounding adds) has the form that a minimum cut minimises exactly.
#pragma once

#include <vector>

#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// The noise that each rounding would add to the net's outputs, relative to their power.
struct NoiseEstimate {
  std::vector<double> values;
  std::vector<double> weights;  // By node.
};

// On entry the int8 nodes are those that could be. Gives a reason to each one that is not kept.
void Place(Graph& graph, const NoiseEstimate& noise);

// Transposes the int8 nodes that need it and no others, as a placement to start from.
void TransposeForInt8(Graph& graph);

}  // namespace quantscope::int8
