// Chooses the samples that the conversion studies, so that its time and memory stay bounded.
//
// Before: a random part of the user's batches.
// After:  small batches without repeats, three quarters to fit the weights and the rest to judge
//         them. A fit looks far better on its own samples than it is, so the two share none.
#pragma once

#include <set>
#include <vector>

#include "convert/evidence.h"
#include "convert/graph/graph.h"
#include "convert/runtime.h"

namespace quantscope::convert {

// How much data lies behind the histograms.
struct DataSize {
  double samples = 1;  // Different ones.
  double repeats = 1;  // How often each was seen, on average.
};

// They hold zeros in place of NaN and infinity.
struct Samples {
  std::vector<Batch> fitting;
  std::vector<Batch> held_out;  // Empty if the data cannot be divided.
  DataSize all;

  const std::vector<Batch>& judging() const { return held_out.empty() ? fitting : held_out; }
};

class FittedSamples {
 public:
  explicit FittedSamples(std::span<const Batch> batches);

  // Whether the batch has many of them. A few, such as padding, hardly move a figure, so one in
  // eight is allowed.
  bool WouldFlatter(const Batch& batch) const;

 private:
  std::set<uint64_t> hashes_;
};

class SamplePool {
 public:
  // Throws Error if there is no sample.
  SamplePool(const KeptBatches& kept, LoadedNet& net);

  // A whole batch, or as much of one as makes an operator's fixed costs negligible.
  const Batch& typical() const { return typical_; }
  int64_t largest_batch() const { return largest_batch_; }

  // Takes as many samples as the passes can afford on a graph that takes `nanoseconds` for the
  // typical batch.
  Samples Select(const Graph& graph, const Runtime& runtime, double nanoseconds) const;

 private:
  bool SqueezesOneSample(const Graph& graph, const Runtime& runtime) const;

  bool independent_ = false;
  std::vector<Batch> units_;  // In random order: single samples if independent, else whole batches.
  Batch typical_;
  int64_t largest_batch_ = 0;
  DataSize all_;
};

}  // namespace quantscope::convert
