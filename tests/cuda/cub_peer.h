// A dynamic histogram from CUB's parts: one min/max reduction, then DeviceHistogram.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace quantscope::cuda {

// Returns a call that enqueues both. It is spared the trip to the host that real use needs between
// them, because the range is given here. CUB counts in shared memory only up to 256 bins.
std::function<void()> CubHistogram(const float* values, int count, int bin_count, float low,
                                   float high, cudaStream_t stream);

}  // namespace quantscope::cuda
