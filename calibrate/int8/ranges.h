// Quantization parameters for the values that the net holds in int8.
//
// Values joined by nodes that pass levels on unchanged (MaxPool, Relu, Concat) form a family with
// one set of parameters.
#pragma once

#include <map>
#include <vector>

#include "calibrate/int8/graph.h"
#include "quant/choose.h"

namespace quantscope::int8 {

struct RangeSources {
  std::vector<const Histogram*> histograms;  // By value. Every value of an int8 node has one.
  std::map<ValueId, Interval> overrides;

  // What the value reached over all the data, and zero.
  Interval Observed(ValueId value) const;
};

// Keeps in float each node that would force one range on values that cannot share it.
void SeparateUnlikeRanges(Graph& graph, const RangeSources& sources);

// By value.
std::vector<QuantParams> ChooseParams(const Graph& graph, const RangeSources& sources,
                                      const ChooseOptions& options);

}  // namespace quantscope::int8
