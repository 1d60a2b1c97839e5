// Finds out how far the channels that an activation function keeps quiet could go.
//
// Before: a channel that was nearly always below a Relu's or a Swish's threshold has tiny extremes.
// After:  its extremes are those that slightly unusual data would give it.
//
// The tiny extremes say little, because one more step of the layer before would multiply them. So
// the samples are run again with each layer's result y moved to mean + g (y - mean), as far as the
// next layer. What comes out is divided by g, so a channel that merely grows along gains nothing.
#pragma once

#include <span>

#include "convert/passes/statistics.h"

namespace quantscope::convert {

void AllowForQuietChannels(const Graph& graph, const Runtime& runtime,
                           std::span<const Batch> batches, Statistics& statistics);

}  // namespace quantscope::convert
