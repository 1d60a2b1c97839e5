// Between the graph and the net as the user knows it: options in, explanations out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "calibrate/int8/convert.h"
#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// For each operator, whether a pattern matches it. Throws Error on a pattern that matches none.
std::vector<bool> MatchLayers(const caffe2::NetDef& net, std::span<const std::string> patterns);

// The values that the user's ranges are for. Throws Error on an unknown blob or a bad range.
std::map<ValueId, Interval> ResolveRanges(const Graph& graph, const Int8Options& options);

// Fills in the layers and the parameters, and warns of what the user may not expect.
void Explain(const caffe2::NetDef& net, const Graph& graph, std::span<const QuantParams> params,
             const Int8Options& options, ConversionSummary& summary);

}  // namespace quantscope::int8
