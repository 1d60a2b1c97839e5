// The counters behind a histogram: finite, non-zero values, binned as binning.h says.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "quant/binning.h"

namespace quantscope {

enum Sign { kPositive, kNegative };
inline constexpr std::array<Sign, 2> kSigns = {kPositive, kNegative};

class Bins {
 public:
  // The values of one sign: counts[i] belongs to bin (extent.low >> extent.Shift()) + i.
  struct Side {
    binning::Extent extent;
    std::vector<uint64_t> counts;
    bool operator==(const Side&) const = default;
  };

  // Makes room for magnitudes in `extent`, merging bins if the span outgrows the ring.
  void Widen(Sign sign, binning::Extent extent);

  void Add(Sign sign, uint32_t magnitude, uint64_t count);
  void Add(Sign sign, const Side& side);

  Side side(Sign sign) const;
  binning::Extent extent(Sign sign) const { return extents_[sign]; }
  int shift(Sign sign) const { return shifts_[sign]; }

  // The positive ring followed by the negative one, valid until the next Widen or Add.
  // Slot s of the two lies at s ^ (s >> kScatterShift). Whole numbers fall on slots a power of two
  // apart, which would otherwise share a few cache sets and count three times slower.
  static constexpr int kScatterShift = 7;
  uint64_t* Rings();

  // Asks for the counters of the largest magnitudes, where most values land. In a net, other
  // operators have pushed them out of the cache, and each would otherwise be a miss of its own.
  void Prefetch(size_t expected_values) const;

  size_t HeapBytes() const;

 private:
  struct Entry {
    Sign sign;
    uint32_t magnitude;
    uint64_t count;
  };
  static constexpr size_t kMaxEntries = 512;

  static size_t Slot(Sign sign, uint32_t magnitude, int shift) {
    const size_t slot = (sign * binning::kBinsPerSign) + binning::RingSlot(magnitude, shift);
    return slot ^ (slot >> kScatterShift);
  }
  void Increment(Sign sign, uint32_t magnitude, uint64_t count);

  // A few values are kept as a list, so that thousands of small histograms stay small.
  std::vector<Entry> entries_;
  std::vector<uint64_t> rings_;
  std::array<binning::Extent, 2> extents_;
  std::array<int, 2> shifts_{};
};

}  // namespace quantscope
