// How much noise in each channel of each value matters to the net's outputs.
//
// To first order, independent noise of variance v on an element adds v |d outputs / d element|^2
// to the outputs' squared error. One backward pass from random signs estimates that for every
// element at once (Hutchinson's estimator), where trying the layers one by one would take a pass
// for each.
//
// A node without a gradient rule is assumed to do the worse of two things: to pass on its inputs'
// signal-to-noise ratio, or to amplify as it does when it is run on a slightly noisy input.
#pragma once

#include <span>
#include <vector>

#include "convert/evaluation.h"
#include "convert/graph/arrays.h"
#include "convert/passes/compare.h"

namespace quantscope::convert {

// For each channel: the noise in the outputs, relative to their power, when noise of variance 1 is
// added to the channel's non-zero elements. Zeros are quantized exactly.
struct Sensitivity {
  Array own;
  Array through;  // For the result of a Conv or FC: that of its input, by way of this layer alone.
};

// By value, and empty where that is not `wanted` or has no effect on the outputs.
// `evaluation` has run every node and released nothing.
std::vector<Sensitivity> MeasureSensitivity(const Graph& graph, const Runtime& runtime,
                                            const Evaluation& evaluation,
                                            std::span<const OutputPart> parts,
                                            const std::vector<bool>& wanted, uint64_t seed);

}  // namespace quantscope::convert
