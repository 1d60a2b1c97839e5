// Prepares the edges between float and int8 for equalisation.
//
// Before: GELU -> int8 FC                 LayerNorm -> int8 FC
// After:  GELU -> Affine -> int8 FC       LayerNorm, its bias less m -> int8 FC, its bias plus W m
//
// A float operator without weights cannot absorb a factor, so an Affine is put beside it where the
// noise that equalisation can then remove is worth one more pass over the tensor. It starts as the
// identity. A channel that lies to one side of zero wastes levels on the other, so where only
// matrices read it, it is also centred: x' = x - m, with m the middle of its range.
#pragma once

#include "convert/passes/statistics.h"

namespace quantscope::convert {

// Needs ranges, and leaves those of the centred values to be chosen again.
void RescaleEdges(Graph& graph, Statistics& statistics, DataSize data);

}  // namespace quantscope::convert
