// Accumulates the values of one tensor, run after run. Safe to read from any thread meanwhile.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "observers/device_accumulator.h"
#include "observers/options.h"
#include "quant/dump.h"
#include "quant/tensor_view.h"

namespace quantscope {

class TensorRecorder {
 public:
  explicit TensorRecorder(Statistic statistic, std::optional<int> channel_axis = {})
      : statistic_(statistic), channel_axis_(channel_axis) {}

  // `op` has just read or written the blob. Throws Error with the reason if it cannot be observed.
  void Record(const caffe2::Blob& blob, caffe2::OperatorBase& op);

  // These fill in the record's histograms. What went to a channel is not in its main histogram.
  void CopyTo(TensorRecord& record);
  void MoveTo(TensorRecord& record);

 private:
  void RecordOnHost(const caffe2::Tensor& tensor, ElementType type);
  void RecordColumnMaxima(const caffe2::Tensor& matrix);

  const Statistic statistic_;
  const std::optional<int> channel_axis_;
  std::mutex mutex_;
  Histogram histogram_;
  std::vector<Histogram> channels_;
  std::unique_ptr<DeviceAccumulator> device_;
};

void WarnUnobservable(std::string_view tensor, std::string_view reason);

}  // namespace quantscope
