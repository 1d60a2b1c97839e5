// Works out what the net guarantees about shapes, as opposed to what the samples happen to show.
//
// Before: each value has the dims of one batch.
// After:  it also has an Extent for each axis, and `fixed_rank` if no input can change its rank.
//
// An axis of an input starts as an unknown, unless the model declares it. A layer that takes only
// one width pins that unknown, and a window of reach k, padding p and stride s turns an extent e
// into floor((e + p - k + s) / s). Whatever is not understood gives a new unknown.
#pragma once

#include "convert/graph/graph.h"

namespace quantscope::convert {

void InferShapes(Graph& graph);

}  // namespace quantscope::convert
