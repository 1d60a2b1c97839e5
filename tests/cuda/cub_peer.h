// A dynamic histogram from CUB's parts: one min/max reduction, then DeviceHistogram.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace quantscope::cuda {

// Returns a call that enqueues both. It is spared the trip to the host that real use needs between
// them, because the range is given here.
std::function<void()> CubHistogram(const float* values, int count, float low, float high,
                                   cudaStream_t stream);

}  // namespace quantscope::cuda
