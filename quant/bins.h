// The counters behind a histogram: finite, non-zero values, binned as binning.h says.
//
// A bin's count is the sum of three stores. The kernel increments narrow counters in two rings,
// single values join a short list, and whatever outgrows either is packed away in full width.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <variant>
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
  using Sides = std::array<Side, 2>;  // Indexed by Sign.

  struct Entry {
    Sign sign;
    uint32_t magnitude;
    uint64_t count;
  };

  void Add(std::span<const Entry> entries);
  void Add(const Sides& more);

  Sides sides() const;
  binning::Extent extent(Sign sign) const { return extents_[sign]; }
  int shift(Sign sign) const { return shifts_[sign]; }

  // Frees the rings, and keeps the counts in as little memory as they need.
  void Compact();
  // Keeps only a way to compute the present counts again, which takes `bytes` of memory.
  void KeepOnlyRecipe(std::function<Sides()> recipe, size_t bytes);
  // Halves the rings. Some processors increment 16-bit counters at half the speed, so this is for
  // histograms that come in thousands.
  void UseNarrowRings();
  bool has_narrow_rings() const { return rings_.index() == 1; }

  // Makes room for magnitudes in `extent`, merging bins if the span outgrows the ring.
  void Widen(Sign sign, binning::Extent extent);

  // The positive ring followed by the negative one, with room for up to kMostIncrements more.
  // They are valid until the next change. `Count` is uint16_t for narrow rings, else uint32_t.
  static constexpr size_t kMostIncrements = 16384;
  template <typename Count>
  Count* Rings(size_t increments) {
    auto& rings = std::get<std::vector<Count>>(rings_);
    if (rings.empty() || increments > headroom_) PrepareRings();
    headroom_ -= increments;
    return rings.data();
  }

  // Asks for the counters of the largest magnitudes, where most values land. In a net, other
  // operators have pushed them out of the cache, and each would otherwise be a miss of its own.
  void Prefetch(size_t expected_values) const;

  size_t HeapBytes() const;

 private:
  static constexpr size_t kMaxEntries = 512;

  bool has_rings() const;
  void PrepareRings();
  void EmptyRings();
  void PutToRest(const Sides& all);

  std::variant<std::vector<uint32_t>, std::vector<uint16_t>> rings_;
  size_t headroom_ = 0;  // No counter in the rings overflows within this many increments.
  std::vector<Entry> entries_;
  std::function<Sides()> resting_;  // Gives the counts at rest, if there are any.
  size_t resting_bytes_ = 0;
  std::array<binning::Extent, 2> extents_;
  std::array<int, 2> shifts_{};
};

}  // namespace quantscope
