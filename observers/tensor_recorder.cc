#include "observers/tensor_recorder.h"

#include "observers/element_types.h"
#include "quant/fail.h"
#include "quant/log.h"
#include "quant/range.h"

namespace quantscope {
namespace {

// Fills `maxima` if the matrix holds one of these types. A NaN wins, so that it gets counted.
template <typename... Types>
void FindColumnMaxima(const caffe2::Tensor& matrix, std::vector<double>& maxima) {
  const auto find = [&]<typename T>(const T* values) {
    const int64_t columns = matrix.size(1);
    maxima.resize(columns);
    for (const T* row = values; row != values + matrix.numel(); row += columns) {
      for (int64_t i = 0; i < columns; ++i) {
        const double magnitude = std::abs(static_cast<double>(row[i]));
        maxima[i] = magnitude > maxima[i] || std::isnan(magnitude) ? magnitude : maxima[i];
      }
    }
  };
  ((matrix.IsType<Types>() ? find(matrix.data<Types>()) : void()), ...);
}

}  // namespace

void TensorRecorder::Record(const caffe2::Blob& blob, caffe2::OperatorBase& op) {
  if (blob.meta() == caffe2::TypeMeta()) return;  // An optional output that was left unwritten.
  if (!blob.IsType<caffe2::Tensor>())
    Fail("it is a {}, not a plain tensor", std::string(blob.TypeName()));
  const auto& tensor = blob.Get<caffe2::Tensor>();
  if (!tensor.defined() || tensor.numel() <= 0 || !tensor.storage_initialized()) return;
  const std::optional<ElementType> type = ElementTypeOf(tensor.dtype());
  if (!type) Fail("it has the unsupported type {}", std::string(tensor.dtype().name()));

  const std::scoped_lock lock(mutex_);
  if (tensor.GetDeviceType() == caffe2::CPU) {
    if (op.HasAsyncPart()) {
      if (op.device_option().device_type() == caffe2::PROTO_CPU) {
        Fail("its operator finishes in the background");
      }
      op.SyncDeviceBarrierForObservers();  // A copy from the device may still be under way.
    }
    return RecordOnHost(tensor, *type);
  }
  if (statistic_ != Statistic::kColumnMax && !channel_axis_) {
    if (!device_) device_ = MakeDeviceAccumulator(tensor);
    if (device_ && device_->Add(tensor, *type, op)) return;
  }
  op.SyncDeviceBarrierForObservers();
  RecordOnHost(caffe2::Tensor(tensor, caffe2::CPU), *type);
}

void TensorRecorder::RecordOnHost(const caffe2::Tensor& tensor, ElementType type) {
  const void* values = tensor.raw_data();
  if (statistic_ == Statistic::kMinMax) return AddToRange(values, tensor.numel(), type, histogram_);
  if (statistic_ == Statistic::kColumnMax) return RecordColumnMaxima(tensor);
  if (!channel_axis_) return histogram_.Add(values, tensor.numel(), type);
  try {
    AddChannels(TensorView::Contiguous(values, type, tensor.sizes()), *channel_axis_, channels_);
  } catch (const Error& error) {
    histogram_.Add(values, tensor.numel(), type);
    Fail("{}; it is counted only as a whole", error.what());
  }
}

void TensorRecorder::RecordColumnMaxima(const caffe2::Tensor& matrix) {
  if (matrix.dim() != 2) Fail("it is not two-dimensional, but has {} dimensions", matrix.dim());
  std::vector<double> maxima;
  FindColumnMaxima<float, at::Half, at::BFloat16, double, int8_t, int16_t, int32_t, int64_t,
                   uint8_t, uint16_t, bool>(matrix, maxima);
  FitChannels(maxima.size(), channels_);
  for (size_t i = 0; i < maxima.size(); ++i) channels_[i].AddRepeated(maxima[i], 1);
}

void TensorRecorder::CopyTo(TensorRecord& record) {
  const std::scoped_lock lock(mutex_);
  if (device_) device_->DrainInto(histogram_);
  record.histogram = histogram_;
  record.channels = channels_;
}

void TensorRecorder::MoveTo(TensorRecord& record) {
  const std::scoped_lock lock(mutex_);
  if (device_) device_->DrainInto(histogram_);
  record.histogram = std::exchange(histogram_, {});
  // Keeping the number of channels keeps every period of this tensor mergeable.
  record.channels = std::exchange(channels_, std::vector<Histogram>(channels_.size()));
}

void WarnUnobservable(std::string_view tensor, std::string_view reason) {
  LogWarning(fmt::format("Tensor {} cannot be observed as asked: {}", tensor, reason));
}

}  // namespace quantscope
