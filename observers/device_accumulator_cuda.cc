// Takes the place of device_accumulator.cc in a build with our CUDA kernels.
#include "caffe2/core/context_gpu.h"
#include "observers/device_accumulator.h"
#include "quant/cuda/device_histogram.h"

namespace quantscope {
namespace {

class CudaAccumulator final : public DeviceAccumulator {
 public:
  // The device must be the current one.
  explicit CudaAccumulator(c10::Device device) : context_(device) {}

  bool Add(const caffe2::Tensor& tensor, ElementType type, caffe2::OperatorBase& op) override {
    const c10::Device device = context_.device();
    if (!cuda::DeviceHistogram::Reads(type) || tensor.GetDevice() != device ||
        caffe2::OptionToDevice(op.device_option()) != device) {
      return false;
    }
    const c10::cuda::CUDAGuard guard(device);
    // An input that is about to be overwritten is read before the operator has chosen its stream.
    // A net with several has chosen already; otherwise the choice will be the first.
    if (context_.cuda_stream() == nullptr) context_.SwitchToDevice(0);
    histogram_.Add(tensor.raw_data(), tensor.numel(), type, context_.cuda_stream());
    ExtendEvent(op);
    return true;
  }

  void DrainInto(Histogram& histogram) override {
    const c10::cuda::CUDAGuard guard(context_.device());
    histogram.Merge(histogram_.Snapshot());
    histogram_.Clear();
  }

 private:
  // In an asynchronous net, operators on other streams wait for an event that `op` has recorded
  // already, and could then overwrite the tensor under our kernel. None of them is scheduled until
  // the observers return, so the event can still be moved behind it.
  void ExtendEvent(caffe2::OperatorBase& op) const {
    if (op.IsEventDisabled()) return;
    const caffe2::EventStatus status = op.event().Query();
    if (status != caffe2::EVENT_SCHEDULED && status != caffe2::EVENT_SUCCESS) return;
    op.ResetEvent();
    context_.Record(&op.event());
  }

  caffe2::CUDAContext context_;  // Kept, because destroying one waits for its stream.
  cuda::DeviceHistogram histogram_;
};

}  // namespace

std::unique_ptr<DeviceAccumulator> MakeDeviceAccumulator(const caffe2::Tensor& tensor) {
  if (tensor.GetDeviceType() != caffe2::CUDA) return nullptr;
  const c10::cuda::CUDAGuard guard(tensor.GetDevice());
  return std::make_unique<CudaAccumulator>(tensor.GetDevice());
}

}  // namespace quantscope
