// Estimated run times, in nanoseconds on one core.
//
// A model stands in for a stopwatch so that the same inputs always give the same net. Its
// coefficients are least-squares fits to Caffe2 1.10 on a Zen 5 core; for four convolutions in
// five it is within 25%.
#pragma once

#include "convert/target.h"

namespace quantscope::convert::c2 {

// Fills in the times of `options`, whose other fields are set.
void EstimateTimes(const Graph& graph, const Node& node, NodeOptions& options);

ConversionTimes EstimateTimes(const Value& value);

}  // namespace quantscope::convert::c2
