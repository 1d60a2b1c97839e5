#include "quant/bins.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "quant/packed_counts.h"

namespace quantscope {
namespace {

using binning::Extent;
using binning::kBinsPerSign;
using Side = Bins::Side;

// The same counts in the bins of an extent that covers their own.
Side Widened(Side side, Extent extent) {
  if (side.extent == extent) return side;
  const int shift = extent.Shift();
  const uint32_t first = extent.low >> shift;
  Side wider{extent, std::vector<uint64_t>((extent.high >> shift) - first + 1)};
  const int own_shift = side.extent.Shift();
  const uint32_t own_first = side.extent.low >> own_shift;
  for (uint32_t i = 0; i < side.counts.size(); ++i) {
    wider.counts[((own_first + i) >> (shift - own_shift)) - first] += side.counts[i];
  }
  return wider;
}

void AddEntries(std::span<const Bins::Entry> entries, std::array<int, 2> shifts,
                Bins::Sides& sides) {
  for (const auto& [sign, magnitude, count] : entries) {
    const int shift = shifts[sign];
    sides[sign].counts[(magnitude >> shift) - (sides[sign].extent.low >> shift)] += count;
  }
}

template <typename Count>
void AddRing(const Count* ring, int shift, Side& side) {
  const size_t start = binning::RingSlot(side.extent.low, shift);
  const size_t before_wrap = std::min(side.counts.size(), kBinsPerSign - start);
  const auto wrap = side.counts.begin() + before_wrap;
  std::transform(side.counts.begin(), wrap, ring + start, side.counts.begin(), std::plus());
  std::transform(wrap, side.counts.end(), ring, wrap, std::plus());
}

}  // namespace

bool Bins::has_rings() const {
  return std::visit([](const auto& rings) { return !rings.empty(); }, rings_);
}

void Bins::Widen(Sign sign, Extent extent) {
  const Extent wider = extents_[sign].Union(extent);
  const int shift = wider.Shift(shifts_[sign]);
  // Allocating comes first, so that a failure leaves the extents within the rings.
  if (has_rings() && sign == kNegative && !wider.empty()) {
    std::visit([](auto& rings) { rings.resize(2 * size_t{kBinsPerSign}); }, rings_);
  }
  if (has_rings() && shift != shifts_[sign] && !extents_[sign].empty()) EmptyRings();
  extents_[sign] = wider;
  shifts_[sign] = shift;
}

void Bins::Add(std::span<const Entry> entries) {
  std::array<Extent, 2> extents;
  for (const Entry& entry : entries) {
    extents[entry.sign] = extents[entry.sign].Union({entry.magnitude, entry.magnitude});
  }
  for (const Sign sign : kSigns) Widen(sign, extents[sign]);
  if (entries_.size() + entries.size() <= kMaxEntries) {
    entries_.insert(entries_.end(), entries.begin(), entries.end());
    return;
  }
  Sides all = sides();
  AddEntries(entries, shifts_, all);
  PutToRest(all);
}

void Bins::Add(const Sides& more) {
  if (extents_[kPositive].empty() && extents_[kNegative].empty()) return PutToRest(more);
  Sides all = sides();
  for (const Sign sign : kSigns) {
    const Extent extent = extents_[sign].Union(more[sign].extent);
    all[sign] = Widened(std::move(all[sign]), extent);
    std::ranges::transform(all[sign].counts, Widened(more[sign], extent).counts,
                           all[sign].counts.begin(), std::plus());
  }
  PutToRest(all);
}

Bins::Sides Bins::sides() const {
  Sides all = resting_ ? resting_() : Sides();
  for (const Sign sign : kSigns) {
    all[sign] = Widened(std::move(all[sign]), extents_[sign]);
    if (!has_rings() || extents_[sign].empty()) continue;
    std::visit(
        [&](const auto& rings) { AddRing(&rings[sign * kBinsPerSign], shifts_[sign], all[sign]); },
        rings_);
  }
  AddEntries(entries_, shifts_, all);
  return all;
}

// Replaces all three stores. If it throws, nothing has changed.
void Bins::PutToRest(const Sides& all) {
  size_t occupied = 0;
  for (const Side& side : all) occupied += side.counts.size() - std::ranges::count(side.counts, 0);
  if (occupied > kMaxEntries / 2) {
    const auto packed = std::make_shared<const std::array<PackedCounts, 2>>(
        std::array{PackedCounts(all[kPositive].counts), PackedCounts(all[kNegative].counts)});
    KeepOnlyRecipe(
        [packed, positive = all[kPositive].extent, negative = all[kNegative].extent] {
          return Sides{Side{positive, packed->front().Unpack()},
                       Side{negative, packed->back().Unpack()}};
        },
        packed->front().HeapBytes() + packed->back().HeapBytes());
  } else {
    std::vector<Entry> entries;
    entries.reserve(occupied);
    for (const Sign sign : kSigns) {
      const auto& [extent, counts] = all[sign];
      const int shift = extent.Shift();
      for (uint32_t i = 0; i < counts.size(); ++i) {
        if (counts[i] != 0)
          entries.push_back({sign, ((extent.low >> shift) + i) << shift, counts[i]});
      }
    }
    KeepOnlyRecipe(nullptr, 0);
    entries_ = std::move(entries);
  }
  for (const Sign sign : kSigns) {
    extents_[sign] = all[sign].extent;
    shifts_[sign] = extents_[sign].Shift();
  }
}

void Bins::KeepOnlyRecipe(std::function<Sides()> recipe, size_t bytes) {
  resting_ = std::move(recipe);
  resting_bytes_ = bytes;
  entries_ = std::vector<Entry>();
  std::visit([]<typename Rings>(Rings& rings) { rings = Rings(); }, rings_);
}

void Bins::Compact() {
  if (has_rings()) PutToRest(sides());
}

void Bins::UseNarrowRings() {
  Compact();
  rings_ = std::vector<uint16_t>();
}

void Bins::EmptyRings() {
  Compact();
  PrepareRings();
}

void Bins::PrepareRings() {
  std::visit(
      [&]<typename Count>(std::vector<Count>& rings) {
        constexpr Count kFull = std::numeric_limits<Count>::max();
        Count bound = 0;  // No counter is above it.
        for (const Count count : rings) bound |= count;
        if (bound > kFull / 2) {
          Compact();
          bound = 0;
        }
        rings.resize(kBinsPerSign * size_t{extents_[kNegative].empty() ? 1U : 2U});
        headroom_ = kFull - bound;
      },
      rings_);
}

void Bins::Prefetch(size_t expected_values) const {
  const size_t slots = std::min<size_t>(expected_values / 2, kBinsPerSign / 2);
  std::visit(
      [&]<typename Count>(const std::vector<Count>& rings) {
        for (const Sign sign : kSigns) {
          if (rings.empty() || extents_[sign].empty()) continue;
          const uint32_t top = extents_[sign].high >> shifts_[sign];
          for (uint32_t below = 0; below < slots; below += 64 / sizeof(Count)) {
            __builtin_prefetch(&rings[sign * kBinsPerSign + binning::RingSlot(top - below, 0)],
                               /*write=*/1);
          }
        }
      },
      rings_);
}

size_t Bins::HeapBytes() const {
  const auto bytes = [](const auto& store) { return store.capacity() * sizeof(store[0]); };
  return std::visit(bytes, rings_) + bytes(entries_) + resting_bytes_;
}

}  // namespace quantscope
