// Runs the int8 net on the real engine a layer at a time, and fits each layer's weights to the
// inputs that reach it.
#pragma once

#include <span>
#include <vector>

#include "calibrate/int8/profile.h"
#include "quant/params.h"

namespace quantscope::int8 {

// Sets the levels and bias of every int8 Conv and FC, and leaves their packed weights in
// `weights`.
void FitWeights(Graph& graph, Profile& profile, std::span<const QuantParams> params,
                std::span<const Batch> batches, caffe2::Workspace& weights);

// The outputs of the fitted net under these parameters, which need not be those of the fit.
std::vector<Outputs> RunFitted(const Graph& graph, std::span<const QuantParams> params,
                               std::span<const Batch> batches, caffe2::Workspace& weights);

}  // namespace quantscope::int8
