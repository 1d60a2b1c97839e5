// Estimated run times, in nanoseconds on one core.
//
// A model stands in for a stopwatch so that the same inputs always give the same net. It counts the
// kinds of work that an operator does, and each kind has a rate. `scripts/bench caffe2_costs` fits
// the rates, and says how well the present ones predict.
#pragma once

#include <string_view>
#include <vector>

#include "convert/target.h"

namespace quantscope::convert::c2 {

// The time for one unit of some work, on a Zen 5 core and on a Zen 3 core.
struct Rate {
  std::string_view name;
  double with_vnni;
  double with_avx2;
};
using Processor = double Rate::*;

struct Amount {
  const Rate* rate;
  double units;
};
using Work = std::vector<Amount>;

// The float operator in each layout, whichever the user gave, and the int8 one.
struct NodeWork {
  Work channels_first;
  Work channels_last;
  Work int8;
};

struct ConversionWork {
  Work transpose;
  Work quantize;
  Work pass;  // Dequantizing, rescaling or clamping.
};

NodeWork WorkOf(const Graph& graph, const Node& node);
ConversionWork WorkOf(const Value& value);
double TimeOf(const Work& work, Processor processor);

// Fills in the times of `options`, whose other fields are set.
void EstimateTimes(const Graph& graph, const Node& node, Processor processor, NodeOptions& options);
ConversionTimes EstimateTimes(const Value& value, Processor processor);

}  // namespace quantscope::convert::c2
