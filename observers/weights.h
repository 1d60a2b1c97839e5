// Tells apart models that share an architecture and a name.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "caffe2/core/net.h"
#include "observers/options.h"

namespace quantscope {

// The blobs that the net reads but never writes, other than its inputs.
std::vector<const caffe2::Blob*> WeightsOf(caffe2::NetBase& net, const ObserverOptions& options);

// Of their floating-point tensors, of which it reads at most 1 MB each, evenly spread.
uint64_t HashWeights(std::span<const caffe2::Blob* const> weights);

}  // namespace quantscope
