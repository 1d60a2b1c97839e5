// From an ONNX model to a Graph.
#pragma once

#include "convert/graph/graph.h"
#include "convert/onnx/model.h"
#include "convert/runtime.h"

namespace quantscope::convert::onnx {

// Puts each node after those that it reads from, as ONNX asks but ONNX Runtime does not insist.
// Throws Error if there is no such order.
void SortNodes(Model& model);

// Each node is still the user's operator, and the constants have been computed. The model's nodes
// are sorted, and `runtime` runs them.
Graph ReadGraph(const Model& model, const Runtime& runtime);

}  // namespace quantscope::convert::onnx
