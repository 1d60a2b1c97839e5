// Sees layers in plain arithmetic, where the net's guaranteed shapes allow it.
//
// Before: Add(x, y)                      Mul(x, c), or Add, Sub or Div
// After:  a Sum, if x and y are sure     an Affine, if c is a constant with one number for each
//         to have one shape              channel and x is sure to have that many
//
// An int8 Sum does not broadcast, so equal shapes in the samples are not enough. A Concat whose
// rank is not guaranteed becomes a plain move for a like reason.
#pragma once

#include "convert/graph/graph.h"

namespace quantscope::convert {

void RecognizeArithmetic(Graph& graph);

}  // namespace quantscope::convert
