// The CUDA back end for guard.h. It enqueues everything on one stream, and cuBLAS multiplies.
//
// The cuBLAS calls are inline, so that they bind to the library that made the caller's handle.
// Caffe2's is older than the toolkit that builds our kernels.
#pragma once

#include <cublas_v2.h>

#include <cstdint>
#include <string>

#include "ops/gemm/guard.h"
#include "quant/error.h"

namespace quantscope::gemm {

class CudaBackend {
 public:
  // `handle` must be set to `stream`.
  CudaBackend(cublasHandle_t handle, cudaStream_t stream) : handle_(handle), stream_(stream) {}

  template <typename T>
  void Zero(T* out, int64_t count);

  template <typename T>
  void Scale(T beta, const T* c, const Broadcast& broadcast, T* out, int64_t count);

  void Multiply(const Product& product, float alpha, const float* a, const float* b, Write write,
                float* out) {
    Call(cublasSgemm, cublasSgemmStridedBatched, product, alpha, a, b, write, out);
  }

  void Multiply(const Product& product, double alpha, const double* a, const double* b, Write write,
                double* out) {
    Call(cublasDgemm, cublasDgemmStridedBatched, product, alpha, a, b, write, out);
  }

 private:
  static void Check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) {
      throw Error("cuBLAS failed with status " + std::to_string(status));
    }
  }

  // cuBLAS is column-major: it sees every matrix transposed, so it is asked for B' A'.
  template <typename Gemm, typename GemmBatch, typename T>
  void Call(Gemm gemm, GemmBatch gemm_batch, const Product& p, T alpha, const T* a, const T* b,
            Write write, T* out) {
    const T beta = write == Write::kAccumulate ? 1 : 0;
    const auto op_a = p.trans_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const auto op_b = p.trans_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    // Some of Caffe2's operators leave the shared handle expecting scalars on the device.
    Check(cublasSetPointerMode(handle_, CUBLAS_POINTER_MODE_HOST));
    if (p.batch == 1) {
      Check(gemm(handle_, op_b, op_a, p.n, p.m, p.k, &alpha, b, p.ldb(), a, p.lda(), &beta, out,
                 p.n));
    } else {
      Check(gemm_batch(handle_, op_b, op_a, p.n, p.m, p.k, &alpha, b, p.ldb(), p.stride_b, a,
                       p.lda(), p.stride_a, &beta, out, p.n, p.stride_out(), p.batch));
    }
  }

  cublasHandle_t handle_;
  cudaStream_t stream_;
};

}  // namespace quantscope::gemm
