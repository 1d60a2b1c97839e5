// Tells the passes what each ONNX node is, in the terms of graph.h.
#pragma once

#include "convert/graph/graph.h"
#include "convert/onnx/model.h"

namespace quantscope::convert::onnx {

// Needs the values' shapes, and opset 13 or later. A node that is unusual in any way stays kOther,
// and so stays as it is.
void DescribeNodes(const Model& model, Graph& graph);

}  // namespace quantscope::convert::onnx
