#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>

#include "tests/cuda/cub_peer.h"
#include "tests/cuda/device.h"

namespace quantscope::cuda {
namespace {

struct ToRange {
  __device__ float2 operator()(float value) const { return {value, value}; }
};

struct Unite {
  __device__ float2 operator()(float2 a, float2 b) const {
    return {fminf(a.x, b.x), fmaxf(a.y, b.y)};
  }
};

}  // namespace

std::function<void()> CubHistogram(const float* values, int count, int bin_count, float low,
                                   float high, cudaStream_t stream) {
  const auto range = std::make_shared<DeviceArray<float2>>(1);
  const auto bins = std::make_shared<DeviceArray<int>>(bin_count);
  // Without scratch memory, CUB only says how much it needs.
  const auto enqueue = [=](void* scratch, size_t bytes) {
    size_t for_range = bytes;
    size_t for_bins = bytes;
    Check(cub::DeviceReduce::TransformReduce(scratch, for_range, values, range->data(), count,
                                             Unite(), ToRange(), float2{INFINITY, -INFINITY},
                                             stream));
    Check(cub::DeviceHistogram::HistogramEven(scratch, for_bins, values, bins->data(),
                                              bin_count + 1, low, high, count, stream));
    return std::max(for_range, for_bins);
  };
  const size_t bytes = enqueue(nullptr, 0);
  const auto scratch = std::make_shared<DeviceArray<char>>(bytes);
  return [=] { enqueue(scratch->data(), bytes); };
}

}  // namespace quantscope::cuda
