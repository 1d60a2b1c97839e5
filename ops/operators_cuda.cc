// The operators' registration for CUDA.
#include "caffe2/core/context_gpu.h"
#include "ops/binomial/cuda.h"
#include "ops/gemm/cuda.h"
#include "ops/register.h"

namespace quantscope {
namespace {

class CudaDevice {
 public:
  using Context = caffe2::CUDAContext;

  static gemm::CudaBackend GemmBackend(Context& context) {
    return {context.cublas_handle(), context.cuda_stream()};
  }

  void Validate(Context& context, binomial::Problem problem, const caffe2::Tensor& n,
                const caffe2::Tensor& p) {
    ReinitializeTensor(&scratch_, {1}, at::dtype<int>().device(caffe2::CUDA));
    if (IsValidOnDevice(problem, scratch_.mutable_data<int>(), context.cuda_stream())) return;
    // The CPU finds the element again and names it.
    const caffe2::Tensor host_n(n, caffe2::CPU);
    const caffe2::Tensor host_p(p, caffe2::CPU);
    problem.n.data = host_n.raw_data();
    problem.p.data = host_p.raw_data();
    binomial::Validate(problem, n.sizes(), p.sizes());
  }

  static void Sample(Context& context, const binomial::Problem& problem, binomial::Stream stream,
                     int64_t* out) {
    SampleOnDevice(problem, stream, out, context.cuda_stream());
  }

 private:
  caffe2::Tensor scratch_;
};

}  // namespace
}  // namespace quantscope

namespace caffe2 {

QUANTSCOPE_REGISTER_OPERATORS(CUDA, quantscope::CudaDevice);

}  // namespace caffe2
