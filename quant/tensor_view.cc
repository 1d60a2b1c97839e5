#include "quant/tensor_view.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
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

constexpr int64_t kCacheLine = 64;

// Collects short or strided rows into runs long enough for the vector kernel. Given several
// histograms, it hands them neighbouring elements, and so reads interleaved channels once.
template <int64_t kElementSize>
class Gatherer {
 public:
  Gatherer(ElementType type, std::span<Histogram> histograms)
      : type_(type), histograms_(histograms) {}

  void Add(const char* data, std::span<const Axis> axes) {
    if (axes.size() == 1) return AddRow(data, axes[0]);
    for (int64_t i = 0; i < axes.back().size; ++i) {
      Add(data + (i * axes.back().stride), axes.first(axes.size() - 1));
    }
  }

  void Flush() {
    for (size_t i = 0; size_ != 0 && i < histograms_.size(); ++i) {
      histograms_[i].Add(&buffer_[i * kRunBytes], size_, type_);
    }
    size_ = 0;
  }

 private:
  static constexpr int64_t kCapacity = 4096;
  // The extra line keeps the runs out of each other's cache sets.
  static constexpr int64_t kRunBytes = (kCapacity * kElementSize) + kCacheLine;

  void AddRow(const char* row, Axis axis) {
    const auto runs = std::ssize(histograms_);
    const bool dense = runs == 1 && axis.stride == kElementSize;
    if (dense && axis.size >= kCapacity / 4 && std::bit_cast<uintptr_t>(row) % kElementSize == 0) {
      return histograms_[0].Add(row, axis.size, type_);
    }
    if (!buffer_) buffer_ = std::make_unique_for_overwrite<char[]>(runs * kRunBytes);
    for (int64_t done = 0; done < axis.size;) {
      const int64_t count = std::min(axis.size - done, kCapacity - size_);
      const char* from = row + (done * axis.stride);
      char* to = &buffer_[size_ * kElementSize];
      if (dense) {
        std::memcpy(to, from, count * kElementSize);
      } else {
        Transpose(from, {count, axis.stride}, runs, to);
      }
      done += count;
      size_ += count;
      if (size_ == kCapacity) Flush();
    }
  }

  // A few positions at a time, whose cache lines serve every run while they are near.
  static void Transpose(const char* from, Axis axis, int64_t runs, char* to) {
    constexpr int64_t kTile = 8;
    const auto copy = [&](int64_t run, int64_t i) {
      std::memcpy(to + (run * kRunBytes) + (i * kElementSize),
                  from + (run * kElementSize) + (i * axis.stride), kElementSize);
    };
    int64_t first = 0;
    for (; first + kTile <= axis.size; first += kTile) {
      for (int64_t run = 0; run < runs; ++run) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < kTile; ++i) copy(run, first + i);
      }
    }
    for (; first < axis.size; ++first) {
      for (int64_t run = 0; run < runs; ++run) copy(run, first);
    }
  }

  ElementType type_;
  std::span<Histogram> histograms_;
  int64_t size_ = 0;
  std::unique_ptr<char[]> buffer_;
};

template <int64_t kElementSize>
void Gather(const TensorView& ordered, std::span<Histogram> histograms) {
  Gatherer<kElementSize> gatherer(ordered.type, histograms);
  gatherer.Add(static_cast<const char*>(ordered.data), ordered.axes);
  gatherer.Flush();
}

void AddOrdered(const TensorView& ordered, std::span<Histogram> histograms) {
  switch (SizeOf(ordered.type)) {
    case 1:
      return Gather<1>(ordered, histograms);
    case 2:
      return Gather<2>(ordered, histograms);
    case 4:
      return Gather<4>(ordered, histograms);
    default:
      return Gather<8>(ordered, histograms);
  }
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
  if (!IsEmpty(tensor)) AddOrdered(InMemoryOrder(tensor), {&histogram, 1});
}

void FitChannels(size_t count, std::vector<Histogram>& channels) {
  if (count > limits::kMaxChannels) {
    Fail("it has {} channels; the limit is {}", count, limits::kMaxChannels);
  }
  if (!channels.empty() && channels.size() != count) {
    Fail("it has {} channels, and had {} before", count, channels.size());
  }
  if (!channels.empty()) return;
  Histogram blank;
  blank.UseNarrowCounters();
  channels.resize(count, blank);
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
  const auto* first = static_cast<const char*>(slice.data);
  const bool interleaved = std::cmp_equal(across.stride, SizeOf(tensor.type));
  const int64_t group = interleaved ? 4 * kCacheLine / across.stride : 1;
  for (int64_t channel = 0; channel < across.size; channel += group) {
    slice.data = first + (channel * across.stride);
    AddOrdered(slice, std::span(channels).subspan(channel, std::min(group, across.size - channel)));
  }
}

}  // namespace quantscope
