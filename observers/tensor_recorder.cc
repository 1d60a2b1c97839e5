#include "observers/tensor_recorder.h"

#include "caffe2/core/scope_guard.h"
#include "observers/element_types.h"
#include "quant/fail.h"
#include "quant/log.h"
#include "quant/range.h"
#include "quant/warnings.h"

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
  if (blob.IsType<caffe2::int8::Int8TensorCPU>()) {
    return RecordLevels(blob.Get<caffe2::int8::Int8TensorCPU>());
  }
  if (!blob.IsType<caffe2::Tensor>())
    Fail("it is a {}, not a plain tensor", std::string(blob.TypeName()));
  const auto& tensor = blob.Get<caffe2::Tensor>();
  if (!tensor.defined() || tensor.numel() <= 0 || !tensor.storage_initialized()) return;
  const std::optional<ElementType> type = ElementTypeOf(tensor.dtype());
  if (!type) Fail("it has the unsupported type {}", std::string(tensor.dtype().name()));

  const std::scoped_lock lock(mutex_);
  integral_ |= tensor.IsType<int32_t>() || tensor.IsType<int64_t>() || tensor.IsType<bool>();
  if (tensor.GetDeviceType() == caffe2::CPU) {
    if (op.HasAsyncPart()) {
      if (op.device_option().device_type() == caffe2::PROTO_CPU) {
        Fail("its operator finishes in the background");
      }
      op.SyncDeviceBarrierForObservers();  // A copy from the device may still be under way.
    }
    return RecordOnHost(tensor, *type);
  }
  if (RecordOnDevice(tensor, *type, op)) return;
  op.SyncDeviceBarrierForObservers();
  RecordOnHost(caffe2::Tensor(tensor, caffe2::CPU), *type);
}

void TensorRecorder::RecordLevels(const caffe2::int8::Int8TensorCPU& tensor) {
  const caffe2::Tensor& levels = tensor.t;
  if (levels.numel() <= 0 || !levels.storage_initialized()) return;
  const QuantParams params{tensor.scale, tensor.zero_point};
  if (!levels.IsType<uint8_t>() || statistic_ == Statistic::kColumnMax) {
    Fail("it is quantized to {}", std::string(levels.dtype().name()));
  }
  if (!(params.scale > 0 && std::isfinite(params.scale)) ||
      !std::in_range<uint8_t>(params.zero_point)) {
    Fail("it has the scale {} and the zero point {}", params.scale, params.zero_point);
  }
  const std::scoped_lock lock(mutex_);
  if (!levels_) levels_ = std::make_unique<LevelCounter>();
  if (params != params_) CountLevels();
  params_ = params;
  int8_ = Joined(int8_, Int8Form{params});
  levels_->Add({levels.data<uint8_t>(), static_cast<size_t>(levels.numel())});
  if (channel_axis_) Fail("it is int8; it is counted only as a whole");
}

void TensorRecorder::CountLevels() {
  if (!levels_) return;
  histogram_.Merge(Dequantized(levels_->Take(), params_));
  if (statistic_ == Statistic::kMinMax) histogram_ = KeepRange(histogram_);
}

void TensorRecorder::CountWaiting() {
  const auto forget = caffe2::MakeGuard([&] { waiting_.clear(); });
  if (!waiting_.empty()) RecordWhole(waiting_.data(), waiting_.size(), ElementType::kFloat32);
}

bool TensorRecorder::RecordOnDevice(const caffe2::Tensor& tensor, ElementType type,
                                    caffe2::OperatorBase& op) {
  if (statistic_ == Statistic::kColumnMax || channel_axis_) return false;
  if (!std::exchange(tried_device_, true)) device_ = MakeDeviceAccumulator(tensor);
  if (!device_ || !device_->Add(tensor, type, op)) return false;
  device_is_reading_ = true;
  return true;
}

void TensorRecorder::RecordOnHost(const caffe2::Tensor& tensor, ElementType type) {
  if (statistic_ == Statistic::kColumnMax) return RecordColumnMaxima(tensor);
  const size_t count = tensor.numel();
  if (statistic_ == Statistic::kHistogram && type == ElementType::kFloat32 &&
      count <= kMostWaiting / 4) {
    const auto* values = static_cast<const float*>(tensor.raw_data());
    waiting_.insert(waiting_.end(), values, values + count);
    if (waiting_.size() >= kMostWaiting) CountWaiting();
  } else {
    RecordWhole(tensor.raw_data(), count, type);
  }
  if (channel_axis_ && keeps_channels_) RecordChannels(tensor, type);
}

void TensorRecorder::RecordWhole(const void* values, size_t count, ElementType type) {
  try {
    if (statistic_ == Statistic::kMinMax) return AddToRange(values, count, type, histogram_);
    histogram_.Add(values, count, type);
  } catch (const std::bad_alloc&) {
    histogram_ = {};  // Its bins no longer add up.
    throw;
  }
}

void TensorRecorder::RecordChannels(const caffe2::Tensor& tensor, ElementType type) {
  try {
    FitChannels(channel_count_, channels_);
    AddChannels(TensorView::Contiguous(tensor.raw_data(), type, tensor.sizes()), *channel_axis_,
                channels_);
    channel_count_ = channels_.size();
  } catch (const Error& error) {
    if (!integral_) Fail("{}; it is counted only as a whole", error.what());
  } catch (const std::bad_alloc&) {
    channels_.clear();
    throw;
  }
}

void TensorRecorder::RecordColumnMaxima(const caffe2::Tensor& matrix) {
  if (matrix.dim() != 2) Fail("it is not two-dimensional, but has {} dimensions", matrix.dim());
  std::vector<double> maxima;
  FindColumnMaxima<float, at::Half, at::BFloat16, double, int8_t, int16_t, int32_t, int64_t,
                   uint8_t, uint16_t, bool>(matrix, maxima);
  if (keeps_channels_) {
    FitChannels(channel_count_, channels_);
    FitChannels(maxima.size(), channels_);
    channel_count_ = channels_.size();
    for (size_t i = 0; i < maxima.size(); ++i) channels_[i].AddRepeated(maxima[i], 1);
  }
  RecordWhole(maxima.data(), maxima.size(), ElementType::kFloat64);
}

void TensorRecorder::WaitForKernel() noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    if (device_) device_->Wait();
  } catch (const std::exception& error) {
    GiveUpDevice(error);
  }
}

void TensorRecorder::GiveUpDevice(const std::exception& error) noexcept {
  LogError(fmt::format("a tensor's latest counts were lost on its device: {}", error.what()));
  device_.reset();
}

bool TensorRecorder::MoveTo(TensorRecord& record) noexcept {
  const auto lock = LockUnlessStuck(mutex_);
  if (!lock) return true;
  bool is_whole = true;
  try {
    CountWaiting();
    CountLevels();
  } catch (const std::bad_alloc&) {
    is_whole = false;
  }
  try {
    if (device_) device_->DrainInto(histogram_);
  } catch (const std::exception& error) {
    GiveUpDevice(error);
  }
  record.histogram = std::exchange(histogram_, {});
  record.channels = std::exchange(channels_, {});
  record.integral = integral_;
  record.int8 = std::exchange(int8_, {});
  return is_whole;
}

void TensorRecorder::DropChannels() noexcept {
  const auto lock = LockUnlessStuck(mutex_);
  if (!lock) return;
  keeps_channels_ = false;
  channels_.clear();
}

void WarnUnobservable(const std::vector<std::string>& tensors, std::string_view reason) {
  if (tensors.size() >= kManyTensors) {
    return LogWarning(fmt::format("{} tensors cannot be observed as asked: {}. For each, {}",
                                  tensors.size(), ListNames(tensors), reason));
  }
  for (const std::string& tensor : tensors) {
    LogWarning(fmt::format("Tensor {} cannot be observed as asked: {}", tensor, reason));
  }
}

}  // namespace quantscope
