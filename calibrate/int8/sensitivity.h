// How much noise in each channel of each value matters to the net's outputs.
//
// To first order, independent noise of variance v on an element adds v |d outputs / d element|^2.
// One backward pass from random signs estimates that for every element at once (Hutchinson's
// estimator), where trying the layers one by one would take a pass for each.
#pragma once

#include <span>
#include <vector>

#include "calibrate/int8/profile.h"

namespace quantscope::int8 {

// Fills in the sensitivity of the `channels` that are defined. `program` is `graph` in float.
void MeasureSensitivity(const Graph& graph, const Program& program,
                        const caffe2::Workspace& weights, std::span<const Batch> batches,
                        std::vector<Channels>& channels);

}  // namespace quantscope::int8
