// Device memory and handles for the programs that run on a GPU.
#pragma once

#include <cublas_v2.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "quant/cuda/runtime.h"

namespace quantscope::cuda {

// An array between two margins of 0xFF bytes, which read as NaN or -1.
template <typename T>
class DeviceArray {
 public:
  // Starts out as its margins do. `skew` moves it by some elements from an aligned address.
  explicit DeviceArray(size_t count, size_t skew = 0) : count_(count), start_(kMargin + skew) {
    void* memory = nullptr;
    Check(cudaMalloc(&memory, total() * sizeof(T)));
    memory_.reset(static_cast<T*>(memory));
    Check(cudaMemset(memory, 0xFF, total() * sizeof(T)));
    Check(cudaDeviceSynchronize());
  }

  explicit DeviceArray(const std::vector<T>& values, size_t skew = 0)
      : DeviceArray(values.size(), skew) {
    Check(cudaMemcpy(data(), values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
    Check(cudaDeviceSynchronize());
  }

  T* data() const { return memory_.get() + start_; }

  // Waits for the device, and throws if anything wrote to a margin.
  std::vector<T> Read() const {
    std::vector<T> all(total());
    Check(cudaDeviceSynchronize());
    Check(cudaMemcpy(all.data(), memory_.get(), total() * sizeof(T), cudaMemcpyDeviceToHost));
    const auto intact = [](const T* from, size_t count) {
      const auto* bytes = reinterpret_cast<const unsigned char*>(from);
      return std::all_of(bytes, bytes + count * sizeof(T), [](auto byte) { return byte == 0xFF; });
    };
    if (!intact(all.data(), start_) || !intact(&all[start_ + count_], kMargin)) {
      throw Error("a kernel wrote outside its output");
    }
    return {all.begin() + start_, all.end() - kMargin};
  }

 private:
  static constexpr size_t kMargin = 256;
  size_t total() const { return start_ + count_ + kMargin; }

  size_t count_;
  size_t start_;
  std::unique_ptr<T, decltype(&cudaFree)> memory_{nullptr, cudaFree};
};

// A stream that, like Caffe2's, does not wait for the default one; and cuBLAS on it.
struct Queue {
  Queue() {
    Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    if (cublasCreate(&cublas) != CUBLAS_STATUS_SUCCESS ||
        cublasSetStream(cublas, stream) != CUBLAS_STATUS_SUCCESS) {
      throw Error("cuBLAS did not start");
    }
  }
  Queue(const Queue&) = delete;
  ~Queue() {
    cublasDestroy(cublas);
    cudaStreamDestroy(stream);
  }

  cudaStream_t stream = nullptr;
  cublasHandle_t cublas = nullptr;
};

}  // namespace quantscope::cuda
