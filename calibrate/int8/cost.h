// Estimated run times, in nanoseconds on one core.
//
// A model stands in for a stopwatch so that the same inputs always give the same net. Its
// coefficients are least-squares fits to Caffe2 1.10 on a Zen 5 core; for four convolutions in
// five it is within 25%.
#pragma once

#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

struct NodeCost {
  double as_given = 0;
  double transposed = 0;  // In float.
  double int8 = 0;
};

NodeCost CostOf(const Graph& graph, const Node& node);

double TransposeCost(const Value& value);
double QuantizeCost(const Value& value);
double DequantizeCost(const Value& value);

}  // namespace quantscope::int8
