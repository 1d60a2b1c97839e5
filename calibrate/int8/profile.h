// What one float pass over the samples reveals that the histograms do not.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "calibrate/int8/graph.h"
#include "calibrate/int8/lane.h"
#include "quant/histogram.h"

namespace quantscope::int8 {

// One number for each channel of a value.
struct Channels {
  at::Tensor low;
  at::Tensor high;
  at::Tensor steadiness;  // Its mean peak in a batch, as a share of its highest.
  at::Tensor mean_square;
  // The noise in the net's outputs, relative to their power, when noise of variance 1 is added to
  // the channel's non-zero values.
  at::Tensor sensitivity;
  at::Tensor divisors;  // What equalisation has divided the channel by.

  bool defined() const { return low.defined(); }
};

// Some rows of a Conv's or FC's float result before its clamp, which its int8 form should match.
struct Targets {
  int64_t quota = 0;             // Rows from each batch.
  std::vector<at::Tensor> rows;  // For each batch, [rows, channels].
};

struct Profile {
  int64_t samples = 0;
  // By value, for those that int8 nodes touch. Undefined where a value was not finite or its
  // channels changed in number.
  std::vector<Channels> channels;
  std::vector<Targets> targets;  // By node.
  std::map<ValueId, Histogram> histograms;
};

// Runs `graph` in float, and takes histograms of the `unobserved` values.
Profile MeasureProfile(const Graph& graph, const caffe2::Workspace& weights,
                       std::span<const Batch> batches, const std::set<ValueId>& unobserved);

// The positions, out of `count`, that Targets holds for this node and batch.
std::vector<int64_t> SamplePositions(int64_t count, int64_t quota, size_t node, size_t batch);

}  // namespace quantscope::int8
