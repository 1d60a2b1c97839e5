#include <algorithm>

#include "ops/binomial/cuda.h"
#include "ops/binomial/strided.h"
#include "quant/cuda/runtime.h"

namespace quantscope::binomial {
namespace {

using cuda::Check;
using cuda::kStridingThreads;

constexpr int kPerThread = 32;  // Enough to even out retries and to repay setting a sampler up.

__device__ Share MyShare() { return {cuda::FirstElement(), cuda::ElementStride()}; }

// __grid_constant__ lets a Broadcast be indexed where it lies, without a copy on the stack.
__global__ void ValidateKernel(const __grid_constant__ Problem problem, int* invalid) {
  if (!ShareIsValid(Role::kN, problem.n, MyShare()) ||
      !ShareIsValid(Role::kP, problem.p, MyShare())) {
    atomicOr(invalid, 1);
  }
}

__global__ void OnePairKernel(const __grid_constant__ Problem problem, Stream stream,
                              int64_t* out) {
  SampleOnePair(problem, stream, MyShare(), out);
}

__global__ void ManyPairsKernel(const __grid_constant__ Problem problem, Stream stream,
                                int64_t* out) {
  SampleManyPairs(problem, stream, MyShare(), out);
}

}  // namespace

bool IsValidOnDevice(const Problem& problem, int* scratch, cudaStream_t cuda_stream) {
  const unsigned blocks = cuda::StridingBlocks(
      std::max(problem.n.broadcast.operand_count(), problem.p.broadcast.operand_count()),
      kPerThread);
  Check(cudaMemsetAsync(scratch, 0, sizeof(int), cuda_stream));
  ValidateKernel<<<blocks, kStridingThreads, 0, cuda_stream>>>(problem, scratch);
  Check(cudaGetLastError());
  int invalid = 0;
  Check(cudaMemcpyAsync(&invalid, scratch, sizeof(int), cudaMemcpyDeviceToHost, cuda_stream));
  Check(cudaStreamSynchronize(cuda_stream));
  return invalid == 0;
}

void SampleOnDevice(const Problem& problem, Stream stream, int64_t* out, cudaStream_t cuda_stream) {
  const auto kernel = problem.has_one_pair() ? OnePairKernel : ManyPairsKernel;
  const unsigned blocks = cuda::StridingBlocks(problem.count, kPerThread);
  kernel<<<blocks, kStridingThreads, 0, cuda_stream>>>(problem, stream, out);
  Check(cudaGetLastError());
}

}  // namespace quantscope::binomial
