// The two nets as the user gets them.
#pragma once

#include "convert/caffe2/model.h"
#include "convert/graph/graph.h"

namespace quantscope::convert::c2 {

// `original` supplies the constants that no pass changed, and the nets' names and settings. `net`
// is its predict net as the graph was read from it.
Model WriteModel(const Model& original, const caffe2::NetDef& net, const Graph& graph);

}  // namespace quantscope::convert::c2
