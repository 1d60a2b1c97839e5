// From a Caffe2 model to a Graph, in which each write of a blob is a value of its own.
#pragma once

#include <memory>

#include "convert/caffe2/model.h"
#include "convert/graph/graph.h"
#include "convert/runtime.h"

namespace quantscope::convert::c2 {

struct GraphAndRuntime {
  Graph graph;
  std::unique_ptr<Runtime> runtime;
};

// `net` is set up for inference. `typical` names the inputs, and gives the values their shapes.
GraphAndRuntime ReadGraph(const caffe2::NetDef& init_net, const caffe2::NetDef& net,
                          const Batch& typical);

}  // namespace quantscope::convert::c2
