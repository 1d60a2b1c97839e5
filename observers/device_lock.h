// Caffe2 has a lock so that no cudaMalloc or cudaFree meets an NCCL launch, which can deadlock.
#pragma once

#include <mutex>

namespace quantscope {

// Holds nothing where Caffe2 was built without CUDA.
std::unique_lock<std::mutex> LockDeviceMemory();

}  // namespace quantscope
