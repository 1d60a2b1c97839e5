// Tells the passes what each Caffe2 operator is, in the terms of graph.h.
#pragma once

#include "caffe2/proto/caffe2_pb.h"
#include "convert/graph/graph.h"

namespace quantscope::convert::c2 {

// Needs the values' shapes. A node that is unusual in any way stays kOther, and so stays as it is.
void DescribeNodes(const caffe2::NetDef& net, Graph& graph);

}  // namespace quantscope::convert::c2
