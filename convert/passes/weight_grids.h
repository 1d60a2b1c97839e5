// Chooses the levels that each layer's weights will be rounded to.
//
// Before: float weights, and the forms in which the target can take them.
// After:  each layer has the grid with the least expected noise.
//
// A scale s costs every weight s^2 / 12, and a weight that reaches r beyond the last level r^2,
// each weighed by how much that weight matters (noise.h). Where pairs must not saturate, a pair's
// sum counts as a reach too. Few pairs are that large, so the grid keeps nearly 8 bits.
#pragma once

#include "convert/passes/statistics.h"
#include "convert/target.h"

namespace quantscope::convert {

// For an int8 Conv or FC, whose input has its range.
WeightGrid ChooseGrid(const Graph& graph, const Node& node, const Statistics& statistics,
                      const Target& target);

// For a Conv, FC or table that would only store its weights as int8.
WeightGrid ChooseStorageGrid(const Graph& graph, const Node& node, const Statistics& statistics);

}  // namespace quantscope::convert
