// Small conveniences over the CUDA runtime, for the files that launch kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "quant/error.h"

namespace quantscope::cuda {

inline void Check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the check after the next launch would find this error again.
  throw Error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// For kernels whose threads stride over `count` elements, taking about `per_thread` each.
inline constexpr int kStridingThreads = 256;

inline unsigned StridingBlocks(int64_t count, int per_thread) {
  constexpr int64_t kFillsAnyDevice = 1024;
  const int64_t one_each = (count + kStridingThreads - 1) / kStridingThreads;
  const int64_t blocks = std::max(one_each / per_thread, std::min(one_each, kFillsAnyDevice));
  return static_cast<unsigned>(std::clamp<int64_t>(blocks, 1, INT32_MAX));
}

#ifdef __CUDACC__
__device__ inline int64_t FirstElement() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t ElementStride() { return int64_t{gridDim.x} * blockDim.x; }
#endif

}  // namespace quantscope::cuda
