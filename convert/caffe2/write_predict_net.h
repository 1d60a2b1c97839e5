// From a Graph to Caffe2 operators, with the conversions that its placement calls for.
#pragma once

#include <vector>

#include "convert/caffe2/write_weights.h"

namespace quantscope::convert::c2 {

// `net` is the one that the graph was read from.
std::vector<caffe2::OperatorDef> WriteOperators(const caffe2::NetDef& net, const Graph& graph,
                                                WeightWriter& weights);

// The node's operator as the user gave it, on the names of its values.
caffe2::OperatorDef AsGiven(const caffe2::NetDef& net, const Graph& graph, const Node& node);

}  // namespace quantscope::convert::c2
