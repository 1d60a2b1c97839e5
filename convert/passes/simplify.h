// Leaves a float graph computing the same outputs, on every input, with fewer and better-known
// nodes.
//
// Before: Conv -> BatchNorm -> Add(constant) -> Relu -> Dropout -> Flatten -> FC
// After:  Conv with a clamp -> FC
//
// A scale a and a shift b for each channel fold into the layer before as W' = a W and
// bias' = a bias + b.
#pragma once

#include "convert/graph/graph.h"

namespace quantscope::convert {

// Takes a graph as it was read. Also infers its shapes and assigns its channel axes.
void Simplify(Graph& graph);

}  // namespace quantscope::convert
