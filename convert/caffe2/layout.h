// Which of Caffe2's operators can run channels-last in a net that was given channels-first.
#pragma once

#include "caffe2/proto/caffe2_pb.h"
#include "convert/graph/layout.h"

namespace quantscope::convert::c2 {

// `net` is the one that the graph was read from.
Sides TransposableSides(const caffe2::NetDef& net, const Graph& graph, const Node& node);

// The operator of such a node that is no layer, with the arguments for the other layout.
caffe2::OperatorDef Transposed(caffe2::OperatorDef op, int rank);

}  // namespace quantscope::convert::c2
