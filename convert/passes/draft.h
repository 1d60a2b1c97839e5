// The passes in their order, from a simplified float graph to a fitted one.
#pragma once

#include <vector>

#include "convert/passes/placement.h"
#include "convert/passes/ranges.h"

namespace quantscope::convert {

// Marks as int8 every node that the target can run so and the user has not `excluded`.
void MarkCandidates(Graph& graph, const Target& target, const std::vector<bool>& excluded);

// Takes the mark off the candidates that their data rules out.
void DropUnfitCandidates(Graph& graph, const Statistics& statistics);

// A placed graph on its way to being written, with statistics that follow its changes.
struct Draft {
  Graph graph;
  Statistics statistics;
};

// Chooses the ranges, equalises the channels, and chooses the grids of the int8 layers.
void ChooseGrids(Draft& draft, const Target& target, const RangeMethod& method, DataSize data);

// Tries that on a copy in which every candidate is int8.
NoiseEstimate EstimateNoise(const Draft& candidates, const Target& target,
                            const RangeMethod& method, DataSize data);

// The noise expected from each node of a draft that has its grids: from its weights, and from the
// values that it is the first to need in int8.
std::vector<double> NoiseByNode(const Draft& draft);

}  // namespace quantscope::convert
