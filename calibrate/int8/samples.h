// Choosing the samples that the conversion studies, so that its time and memory stay bounded.
#pragma once

#include <span>
#include <vector>

#include "calibrate/batch.h"
#include "calibrate/int8/graph.h"
#include "calibrate/runner.h"

namespace quantscope::int8 {

// Copies of the user's data, with zeros for NaN and infinity.
struct Samples {
  Batch typical;  // A whole batch, or as much of one as makes fixed costs negligible.
  std::vector<Batch> fitting;
  // A fit looks far better on its own samples than it is, so these judge it. With a single batch
  // that cannot be split, they are the same as `fitting`.
  std::vector<Batch> judging;
};

// Puts everything in `fitting`, in small parts if the net takes them, which bounds the memory and
// spreads over the cores. Leaves `runner` with its outputs for the typical batch.
Samples SplitSamples(std::span<const Batch> batches, Runner& runner);

// Keeps as many parts, evenly spaced, as a pass over `graph` affords, and sets some aside to judge.
void SelectSamples(const Graph& graph, Samples& samples);

int64_t TotalSamples(std::span<const Batch> batches);

}  // namespace quantscope::int8
