// The geometry of a convolution or a pool.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "convert/graph/tensor.h"

namespace quantscope::convert {

struct Window {
  enum class Padding {
    kGiven,
    // As much as leaves ceil(input / stride) outputs, with any odd one after or before the input.
    kSameUpper,
    kSameLower,
  };

  // One number for each spatial axis. A global pool has none.
  std::vector<int> kernel;
  std::vector<int> strides;
  std::vector<int> dilations;
  std::vector<int> pads;  // Before each axis, and then after each.
  Padding padding = Padding::kGiven;
  int groups = 1;
  bool channels_last = false;
  bool global = false;
  bool rounds_up = false;       // A pool keeps a last window that hangs over the edge.
  bool counts_padding = false;  // An average divides by the whole kernel.

  int rank() const { return static_cast<int>(kernel.size()); }
  int taps() const;
  int reach(int axis) const { return dilations[axis] * (kernel[axis] - 1) + 1; }
  bool padded() const;
  // Whether each output reads just the input at its own position.
  bool pointwise() const;

  // The same window with its kernel and padding spelt out for an input of these spatial extents.
  Window On(std::span<const int64_t> input) const;
  // The spatial extents of a convolution's output.
  Dims OutputExtents(std::span<const int64_t> input) const;
};

bool AllEqual(std::span<const int> numbers, int value);

// Where each tap of a window reads, within one channel of one image.
class TapRuns {
 public:
  // Output `output + i` reads input `input + i * step()`, for each i below `count`.
  struct Run {
    int64_t output;
    int64_t input;
    int64_t count;
  };

  TapRuns(const Window& given, std::span<const int64_t> input, std::span<const int64_t> output);

  int taps() const { return static_cast<int>(runs_.size()); }
  int64_t step() const { return step_; }
  // The runs are in order, and leave out the outputs for which the tap lies in the padding.
  const std::vector<Run>& operator[](int tap) const { return runs_[tap]; }

  // Calls visit(output, input) for each pair that the tap connects.
  template <typename Visit>
  void ForEach(int tap, Visit visit) const {
    for (const auto [output, input, count] : runs_[tap]) {
      if (step_ == 1) {  // Written apart so that it is vectorised.
        for (int64_t i = 0; i < count; ++i) visit(output + i, input + i);
      } else {
        for (int64_t i = 0; i < count; ++i) visit(output + i, input + i * step_);
      }
    }
  }

 private:
  std::vector<std::vector<Run>> runs_;
  int64_t step_;
};

}  // namespace quantscope::convert
