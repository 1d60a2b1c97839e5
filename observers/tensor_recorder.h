// Accumulates the values of one tensor, run after run. Safe to read from any thread meanwhile.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "caffe2/core/tensor_int8.h"
#include "observers/device_accumulator.h"
#include "observers/options.h"
#include "quant/dump.h"
#include "quant/level_counter.h"
#include "quant/tensor_view.h"

namespace quantscope {

class TensorRecorder {
 public:
  // The values of small tensors wait until there are this many, to share one start of the kernel.
  static constexpr size_t kMostWaiting = 1024;

  explicit TensorRecorder(Statistic statistic, std::optional<int> channel_axis = {})
      : statistic_(statistic), channel_axis_(channel_axis) {}

  // `op` has just read or written the blob. Throws Error with the reason if it cannot be observed,
  // and std::bad_alloc after letting go of whatever that left half counted.
  void Record(const caffe2::Blob& blob, caffe2::OperatorBase& op);
  // Returns once no kernel reads the blob any more. For the thread that ends the run.
  void WaitForDevice() noexcept {
    if (std::exchange(device_is_reading_, false)) WaitForKernel();
  }

  // Fills in the record's histograms and starts again from none. Returns false if memory ran out,
  // and the latest values were lost.
  bool MoveTo(TensorRecord& record) noexcept;
  bool uses_device() const { return tried_device_; }
  // From now on the tensor is counted only as a whole.
  void DropChannels() noexcept;

 private:
  void RecordLevels(const caffe2::int8::Int8TensorCPU& tensor);
  void CountLevels();
  void CountWaiting();
  void RecordOnHost(const caffe2::Tensor& tensor, ElementType type);
  bool RecordOnDevice(const caffe2::Tensor& tensor, ElementType type, caffe2::OperatorBase& op);
  void RecordWhole(const void* values, size_t count, ElementType type);
  void RecordChannels(const caffe2::Tensor& tensor, ElementType type);
  void RecordColumnMaxima(const caffe2::Tensor& matrix);
  void WaitForKernel() noexcept;
  void GiveUpDevice(const std::exception& error) noexcept;

  const Statistic statistic_;
  const std::optional<int> channel_axis_;
  bool device_is_reading_ = false;

  std::timed_mutex mutex_;
  Histogram histogram_;
  std::vector<float> waiting_;
  std::unique_ptr<LevelCounter> levels_;  // Of an int8 tensor, since its parameters last changed.
  QuantParams params_;
  std::optional<Int8Form> int8_;
  std::vector<Histogram> channels_;
  size_t channel_count_ = 0;  // Outlasts MoveTo, which keeps every period mergeable.
  bool keeps_channels_ = true;
  bool integral_ = false;
  std::unique_ptr<DeviceAccumulator> device_;
  bool tried_device_ = false;
};

// A program may exit from a signal handler that interrupted a count, which then never ends.
template <typename Mutex>
std::unique_lock<Mutex> LockUnlessStuck(Mutex& mutex) {
  return {mutex, std::chrono::system_clock::now() + std::chrono::seconds(5)};
}

// Logs that these tensors share a fault.
void WarnUnobservable(const std::vector<std::string>& tensors, std::string_view reason);

}  // namespace quantscope
