// The noise that rounding adds to the net's outputs, relative to their power. Noises add up.
#pragma once

#include "convert/passes/statistics.h"

namespace quantscope::convert {

// A rounding error is spread evenly over one step.
inline double RoundingVariance(double step) { return step * step / 12; }

// Other weights make up for much of a weight's rounding error, but what is left is the same at
// every position and adds up. With this share, estimates match measurements on the benchmark's
// nets.
inline double WeightNoiseVariance(double step) { return 0.8 * RoundingVariance(step); }

// From rounding and clipping one value.
double ValueNoise(const ValueStatistics& value, const QuantParams& params);

// An error e in weight (r, c) of a Conv or FC adds a noise of e^2 rows[r] columns(group of r, c).
struct Importance {
  Importance(const Graph& graph, const Node& node, const Statistics& statistics);

  // The noise for each row, if all its weights had errors of variance 1.
  Array RowTotals() const;

  Array rows;
  Matrix columns;
};

// A figure for each channel that was measured on a few samples can be zero by chance.
inline Array Smoothed(const Array& by_channel) {
  return 0.9F * by_channel + 0.1F * by_channel.mean();
}

}  // namespace quantscope::convert
