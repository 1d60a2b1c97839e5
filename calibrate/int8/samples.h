// Choosing the samples that the conversion studies, so that its time and memory stay bounded.
#pragma once

#include <span>
#include <vector>

#include "calibrate/batch.h"
#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// Copies of the batches that are not empty, with zeros for NaN and infinity. With `split`, a large
// batch of float inputs becomes several small ones.
std::vector<Batch> CopySamples(std::span<const Batch> batches, bool split);

// Keeps as many batches, evenly spaced, as a pass over `graph` can afford.
void ThinSamples(const Graph& graph, std::vector<Batch>& batches);

}  // namespace quantscope::int8
