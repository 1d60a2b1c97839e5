#include "quant/tensor_view.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "quant/fail.h"
#include "quant/limits.h"

namespace quantscope {
namespace {

using Axis = TensorView::Axis;

// The same elements in the order that they lie in memory, which a histogram is free to use:
// innermost axis first, adjoining axes fused, and always at least one.
TensorView InMemoryOrder(TensorView tensor) {
  for (Axis& axis : tensor.axes) {
    if (axis.stride >= 0) continue;
    tensor.data = static_cast<const char*>(tensor.data) + ((axis.size - 1) * axis.stride);
    axis.stride = -axis.stride;
  }
  std::erase_if(tensor.axes, [](Axis axis) { return axis.size == 1; });
  std::ranges::sort(tensor.axes, {},
                    [](Axis axis) { return axis.stride ? axis.stride : INT64_MAX; });
  std::vector<Axis> fused;
  for (const Axis axis : tensor.axes) {
    if (!fused.empty() && fused.back().size * fused.back().stride == axis.stride) {
      fused.back().size *= axis.size;
    } else {
      fused.push_back(axis);
    }
  }
  if (fused.empty()) fused.push_back({1, static_cast<int64_t>(SizeOf(tensor.type))});
  tensor.axes = std::move(fused);
  return tensor;
}

// Collects short or strided rows into runs long enough for the vector kernel.
template <size_t kElementSize>
class Gatherer {
 public:
  Gatherer(ElementType type, Histogram& histogram) : type_(type), histogram_(histogram) {}

  void Add(const char* data, std::span<const Axis> axes) {
    if (axes.size() == 1) return AddRow(data, axes[0]);
    for (int64_t i = 0; i < axes.back().size; ++i) {
      Add(data + (i * axes.back().stride), axes.first(axes.size() - 1));
    }
  }

  void Flush() { histogram_.Add(buffer_, std::exchange(size_, 0), type_); }

 private:
  static constexpr int64_t kCapacity = 16384 / kElementSize;

  void AddRow(const char* row, Axis axis) {
    const bool dense = axis.stride == kElementSize;
    if (dense && axis.size >= kCapacity / 2 && std::bit_cast<uintptr_t>(row) % kElementSize == 0) {
      return histogram_.Add(row, axis.size, type_);
    }
    for (int64_t done = 0; done < axis.size;) {
      const int64_t count = std::min(axis.size - done, kCapacity - size_);
      const char* from = row + (done * axis.stride);
      char* to = buffer_ + (size_ * kElementSize);
      if (dense) {
        std::memcpy(to, from, count * kElementSize);
      } else {
        for (int64_t i = 0; i < count; ++i) {
          std::memcpy(to + (i * kElementSize), from + (i * axis.stride), kElementSize);
        }
      }
      done += count;
      size_ += count;
      if (size_ == kCapacity) Flush();
    }
  }

  ElementType type_;
  Histogram& histogram_;
  int64_t size_ = 0;
  alignas(64) char buffer_[kCapacity * kElementSize];
};

template <size_t kElementSize>
void Gather(const TensorView& ordered, Histogram& histogram) {
  Gatherer<kElementSize> gatherer(ordered.type, histogram);
  gatherer.Add(static_cast<const char*>(ordered.data), ordered.axes);
  gatherer.Flush();
}

void AddOrdered(const TensorView& ordered, Histogram& histogram) {
  switch (SizeOf(ordered.type)) {
    case 1:
      return Gather<1>(ordered, histogram);
    case 2:
      return Gather<2>(ordered, histogram);
    case 4:
      return Gather<4>(ordered, histogram);
    default:
      return Gather<8>(ordered, histogram);
  }
}

// Enough to fill part of the second-level cache, and to be worth a call for each channel.
int64_t RowsPerSlab(const TensorView& channel) {
  constexpr int64_t kSlabBytes = 256 << 10;
  constexpr int64_t kFewestValues = 2048;
  int64_t per_row = 1;
  for (size_t i = 0; i + 1 < channel.axes.size(); ++i) per_row *= channel.axes[i].size;
  return 1 + std::max(kSlabBytes / channel.axes.back().stride, kFewestValues / per_row);
}

bool IsEmpty(const TensorView& tensor) {
  return std::ranges::any_of(tensor.axes, [](Axis axis) { return axis.size == 0; });
}

}  // namespace

TensorView TensorView::Contiguous(const void* data, ElementType type,
                                  std::span<const int64_t> shape) {
  TensorView view{data, type, std::vector<Axis>(shape.size())};
  auto stride = static_cast<int64_t>(SizeOf(type));
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) view.axes[i] = {shape[i], stride};
  return view;
}

void AddTensor(const TensorView& tensor, Histogram& histogram) {
  if (!IsEmpty(tensor)) AddOrdered(InMemoryOrder(tensor), histogram);
}

void FitChannels(size_t count, std::vector<Histogram>& channels) {
  if (count > limits::kMaxChannels) {
    Fail("it has {} channels; the limit is {}", count, limits::kMaxChannels);
  }
  if (!channels.empty() && channels.size() != count) {
    Fail("it has {} channels, and had {} before", count, channels.size());
  }
  channels.resize(count);
}

void AddChannels(const TensorView& tensor, int axis, std::vector<Histogram>& channels) {
  const auto rank = static_cast<int>(tensor.axes.size());
  if (axis < -rank || axis >= rank) Fail("it has {} dimensions, so no axis {}", rank, axis);
  if (IsEmpty(tensor)) return;
  TensorView slice = tensor;
  const auto position = slice.axes.begin() + (axis < 0 ? axis + rank : axis);
  const Axis across = *position;
  FitChannels(across.size, channels);
  slice.axes.erase(position);
  slice = InMemoryOrder(slice);

  // Where channels interleave, take them all from one slab at a time while it is in the cache.
  const auto* first = static_cast<const char*>(slice.data);
  const Axis outer = slice.axes.back();
  const int64_t rows = outer.stride > std::abs(across.stride) ? RowsPerSlab(slice) : outer.size;
  for (int64_t row = 0; row < outer.size; row += rows) {
    slice.axes.back().size = std::min(rows, outer.size - row);
    for (int64_t channel = 0; channel < across.size; ++channel) {
      slice.data = first + (row * outer.stride) + (channel * across.stride);
      AddOrdered(slice, channels[channel]);
    }
  }
}

}  // namespace quantscope
