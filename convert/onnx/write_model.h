// From a Graph to an ONNX model in QDQ form.
//
// An int8 node is an ordinary float operator that reads from DequantizeLinear and, unless its
// result stays float, writes to QuantizeLinear. A runtime fuses each such group into an integer
// kernel, and chooses the layout itself.
#pragma once

#include "convert/graph/graph.h"
#include "convert/onnx/model.h"

namespace quantscope::convert::onnx {

// `original` is the model that the graph was read from. With `signed_levels`, activations are int8
// and not uint8.
Model WriteModel(const Model& original, const Graph& graph, bool signed_levels);

}  // namespace quantscope::convert::onnx
