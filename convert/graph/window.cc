#include "convert/graph/window.h"

#include <algorithm>
#include <numeric>

namespace quantscope::convert {

bool AllEqual(std::span<const int> numbers, int value) {
  return std::ranges::all_of(numbers, [&](int number) { return number == value; });
}

int Window::taps() const {
  return std::accumulate(kernel.begin(), kernel.end(), 1, std::multiplies());
}

bool Window::padded() const { return padding != Padding::kGiven || !AllEqual(pads, 0); }

bool Window::pointwise() const { return AllEqual(kernel, 1) && AllEqual(strides, 1) && !padded(); }

Window Window::On(std::span<const int64_t> input) const {
  Window exact = *this;
  exact.padding = Padding::kGiven;
  if (global) {
    exact.kernel.assign(input.begin(), input.end());
    exact.strides = exact.dilations = std::vector(input.size(), 1);
    exact.pads.assign(2 * input.size(), 0);
  }
  for (int axis = 0; padding != Padding::kGiven && axis < rank(); ++axis) {
    const int64_t last_start = (input[axis] - 1) / strides[axis] * strides[axis];
    const auto total =
        static_cast<int>(std::max<int64_t>(last_start + reach(axis) - input[axis], 0));
    exact.pads[axis] = (padding == Padding::kSameUpper ? total : total + 1) / 2;
    exact.pads[rank() + axis] = total - exact.pads[axis];
  }
  return exact;
}

Dims Window::OutputExtents(std::span<const int64_t> input) const {
  const Window exact = On(input);
  Dims extents;
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t padded = input[axis] + exact.pads[axis] + exact.pads[rank() + axis];
    extents.push_back((padded - reach(axis)) / strides[axis] + 1);
  }
  return extents;
}

TapRuns::TapRuns(const Window& given, std::span<const int64_t> input,
                 std::span<const int64_t> output) {
  const Window window = given.On(input);
  step_ = window.strides.back();
  for (int tap = 0; tap < window.taps(); ++tap) {
    std::vector<Run> runs{{0, 0, 1}};
    int later_taps = window.taps();
    for (int axis = 0; axis < window.rank(); ++axis) {
      later_taps /= window.kernel[axis];
      const int64_t stride = window.strides[axis];
      const int64_t offset =
          tap / later_taps % window.kernel[axis] * window.dilations[axis] - window.pads[axis];
      // The outputs from `first` up to `end` read inside the input.
      const int64_t first = std::max<int64_t>((stride - 1 - offset) / stride, 0);
      const int64_t end = std::min((input[axis] - offset + stride - 1) / stride, output[axis]);
      const int64_t length = axis + 1 == window.rank() ? end - first : 1;
      std::vector<Run> finer;
      for (const Run& outer : runs) {
        for (int64_t at = first; at < end; at += length) {
          finer.push_back({outer.output * output[axis] + at,
                           outer.input * input[axis] + at * stride + offset, length});
        }
      }
      runs = std::move(finer);
    }
    runs_.push_back(std::move(runs));
  }
}

}  // namespace quantscope::convert
