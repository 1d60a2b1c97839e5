// Takes the place of device_accumulator.cc in a build with our CUDA kernels.
#include "caffe2/core/context_gpu.h"
#include "observers/device_accumulator.h"
#include "observers/device_lock.h"
#include "observers/saver.h"
#include "quant/cuda/device_histogram.h"

namespace quantscope {
namespace {

class CudaAccumulator final : public DeviceAccumulator {
 public:
  CudaAccumulator(c10::Device device, std::unique_ptr<cuda::DeviceHistogram> histogram)
      : context_(device), histogram_(std::move(histogram)) {}

  ~CudaAccumulator() override {
    const auto lock = LockDeviceMemory();
    histogram_.reset();
  }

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
    if (!histogram_->TryAdd(tensor.raw_data(), tensor.numel(), type, context_.cuda_stream())) {
      return false;
    }
    ExtendEvent(op);
    return true;
  }

  void Wait() override { histogram_->Wait(); }

  // It calls CUDA only if there are counts, so it is harmless once the dump at exit is written.
  void DrainInto(Histogram& histogram) override {
    if (histogram_->empty()) return;
    const c10::cuda::CUDAGuard guard(context_.device());
    histogram.Merge(histogram_->Snapshot());
    histogram_->Clear();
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
  std::unique_ptr<cuda::DeviceHistogram> histogram_;
};

}  // namespace

std::unique_lock<std::mutex> LockDeviceMemory() {
  return std::unique_lock(caffe2::CUDAContext::mutex());
}

std::unique_ptr<DeviceAccumulator> MakeDeviceAccumulator(const caffe2::Tensor& tensor) {
  if (tensor.GetDeviceType() != caffe2::CUDA) return nullptr;
  const c10::cuda::CUDAGuard guard(tensor.GetDevice());
  auto lock = LockDeviceMemory();
  auto histogram = cuda::DeviceHistogram::CreateIfSupported();
  lock.unlock();
  if (!histogram) return nullptr;
  // Both CUDA runtimes have started by now, and so have registered their teardown.
  static std::once_flag once;
  std::call_once(once, SaveBeforeOtherExitHandlers);
  return std::make_unique<CudaAccumulator>(tensor.GetDevice(), std::move(histogram));
}

}  // namespace quantscope
