#include "ops/gemm/cuda.h"
#include "quant/cuda/runtime.h"

namespace quantscope::gemm {
namespace {

// `c` may be `out`; each element is then read and written by the same thread.
template <typename T>
__global__ void ScaleKernel(T beta, const T* c, const __grid_constant__ Broadcast broadcast, T* out,
                            int64_t count) {
  for (int64_t i = cuda::FirstElement(); i < count; i += cuda::ElementStride()) {
    out[i] = beta * c[broadcast.Offset(i)];
  }
}

}  // namespace

template <typename T>
void CudaBackend::Zero(T* out, int64_t count) {
  cuda::Check(cudaMemsetAsync(out, 0, count * sizeof(T), stream_));
}

template <typename T>
void CudaBackend::Scale(T beta, const T* c, const Broadcast& broadcast, T* out, int64_t count) {
  const unsigned blocks = cuda::StridingBlocks(count, /*per_thread=*/4);
  ScaleKernel<<<blocks, cuda::kStridingThreads, 0, stream_>>>(beta, c, broadcast, out, count);
  cuda::Check(cudaGetLastError());
}

template void CudaBackend::Zero(float*, int64_t);
template void CudaBackend::Zero(double*, int64_t);
template void CudaBackend::Scale(float, const float*, const Broadcast&, float*, int64_t);
template void CudaBackend::Scale(double, const double*, const Broadcast&, double*, int64_t);

}  // namespace quantscope::gemm
