// Measures each value that may be rounded, channel by channel.
//
// Before: histograms and channel extremes of all the data, under the user's names.
// After:  the same by value, with what only a run of the samples can add: each channel's mean,
//         variance and sensitivity, and how much room it needs beyond its extremes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "convert/evidence.h"
#include "convert/graph/arrays.h"
#include "convert/passes/compare.h"
#include "convert/passes/samples.h"

namespace quantscope::convert {

struct ValueStatistics {
  // Null once the channels have been shifted, since it then no longer describes the value.
  std::shared_ptr<const Histogram> histogram;

  // One number for each channel. They are empty if the value was not finite or varied in width.
  Array low;
  Array high;
  Array room;  // The factor by which data that has not been seen may go beyond those two.
  Array mean;
  Array variance;
  Array sensitivity;  // This and the next are as in sensitivity.h.
  Array through;      // It is not kept up to date by equalisation.

  // How far new batches may move the channels' means. A range should cover that at least.
  Interval drift{0, 0};

  // The user's tensor is origin + unit * value, by channel. Both are empty while the two are equal.
  Array origin;
  Array unit;

  bool defined() const { return low.size() > 0; }
  // What the value reached over all the data, and zero.
  Interval Observed() const;
  // Describes the value divided by `divisors`. The histogram stays, as the measure of its range.
  void Divide(const Array& divisors);
  // Describes the value less `amounts`.
  void Subtract(const Array& amounts);

 private:
  void StartTrackingUnits();
};

using Statistics = std::vector<ValueStatistics>;  // By value.

// Covers the inputs and outputs of int8 nodes and of layers with a matrix.
Statistics MeasureStatistics(const Graph& graph, const Runtime& runtime, const Evidence& evidence,
                             const Samples& samples, std::span<const OutputPart> parts);

bool IsMeasured(const Statistics& statistics, const Node& node);

}  // namespace quantscope::convert
