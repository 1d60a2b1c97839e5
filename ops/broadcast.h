// NumPy's broadcasting rule, as shapes on the host and as offsets on any device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "quant/host_device.h"

namespace quantscope {

using Dims = std::vector<int64_t>;
using DimsView = std::span<const int64_t>;

// Throws Error if a size is negative or the product overflows.
int64_t CountOf(DimsView dims);

// The shape that both broadcast to, if there is one.
std::optional<Dims> CommonDims(DimsView a, DimsView b);

bool BroadcastsTo(DimsView operand, DimsView result);

// Finds the element of a dense operand that stands at each position of a larger result.
class Broadcast {
 public:
  // One element, everywhere.
  Broadcast() = default;
  // Requires BroadcastsTo(operand, result).
  Broadcast(DimsView operand, DimsView result);

  QUANTSCOPE_HOST_DEVICE int64_t Offset(int64_t position) const {
    int64_t offset = 0;
    for (int axis = 0; axis < rank_ - 1; ++axis) {
      offset += position % sizes_[axis] * strides_[axis];
      position /= sizes_[axis];
    }
    return offset + position * strides_[rank_ - 1];
  }

  // The result is a series of runs, within which the offset advances by step(): 0 or 1.
  int64_t run() const { return sizes_[0]; }
  int64_t step() const { return strides_[0]; }

  QUANTSCOPE_HOST_DEVICE int64_t operand_count() const { return operand_count_; }

  // Writes map(element) for `count` positions, starting at `first`. In place is allowed.
  template <typename From, typename To, typename Map>
  void Expand(const From* operand, int64_t first, int64_t count, To* out, Map map) const {
    for (int64_t done = 0; done < count;) {
      const int64_t position = first + done;
      const int64_t length = rank_ == 1 ? count : std::min(count - done, run() - position % run());
      const From* from = operand + Offset(position);
      if (step() == 0) {
        std::fill_n(out + done, length, map(*from));
      } else {
        std::transform(from, from + length, out + done, map);
      }
      done += length;
    }
  }

 private:
  static constexpr int kMaxRank = 8;

  // Innermost first. Neighbouring axes are merged if both are repeated or neither is.
  int rank_ = 1;
  int64_t sizes_[kMaxRank] = {1};
  int64_t strides_[kMaxRank] = {0};
  int64_t operand_count_ = 1;
};

}  // namespace quantscope
