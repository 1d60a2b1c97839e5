#include "quant/bins.h"

#include <algorithm>
#include <utility>

namespace quantscope {

void Bins::Widen(Sign sign, binning::Extent extent) {
  const binning::Extent wider = extents_[sign].Union(extent);
  const int shift = wider.Shift(shifts_[sign]);
  // Allocating comes first, so that a failure leaves the extents within the rings.
  if (!rings_.empty() && sign == kNegative && !wider.empty()) {
    rings_.resize(2 * size_t{binning::kBinsPerSign});
  }
  Side finer;
  if (shift != shifts_[sign] && !rings_.empty() && !extents_[sign].empty()) {
    finer = side(sign);
    std::fill_n(&rings_[sign * binning::kBinsPerSign], binning::kBinsPerSign, 0);
  }
  extents_[sign] = wider;
  shifts_[sign] = shift;
  if (!finer.counts.empty()) Add(sign, finer);
}

void Bins::Add(Sign sign, uint32_t magnitude, uint64_t count) {
  Widen(sign, {magnitude, magnitude});
  Increment(sign, magnitude, count);
}

void Bins::Add(Sign sign, const Side& side) {
  Widen(sign, side.extent);
  const int shift = side.extent.Shift();
  const uint32_t first = side.extent.low >> shift;
  uint32_t i = 0;
  for (; i < side.counts.size() && rings_.empty(); ++i) {
    if (side.counts[i] != 0) Increment(sign, (first + i) << shift, side.counts[i]);
  }
  for (; i < side.counts.size(); ++i) {
    rings_[Slot(sign, (first + i) << shift, shifts_[sign])] += side.counts[i];
  }
}

void Bins::Increment(Sign sign, uint32_t magnitude, uint64_t count) {
  if (rings_.empty() && entries_.size() < kMaxEntries) {
    entries_.push_back({sign, magnitude, count});
  } else {
    Rings()[Slot(sign, magnitude, shifts_[sign])] += count;
  }
}

Bins::Side Bins::side(Sign sign) const {
  Side side{extents_[sign], {}};
  if (side.extent.empty()) return side;
  const int shift = shifts_[sign];
  const uint32_t first = side.extent.low >> shift;
  side.counts.resize((side.extent.high >> shift) - first + 1);
  for (const Entry& entry : entries_) {
    if (entry.sign == sign) side.counts[(entry.magnitude >> shift) - first] += entry.count;
  }
  if (rings_.empty()) return side;
  for (uint32_t i = 0; i < side.counts.size(); ++i) {
    side.counts[i] = rings_[Slot(sign, first + i, 0)];
  }
  return side;
}

uint64_t* Bins::Rings() {
  if (rings_.empty()) {
    rings_.resize(binning::kBinsPerSign * size_t{extents_[kNegative].empty() ? 1U : 2U});
    for (const Entry& entry : std::exchange(entries_, {})) {
      rings_[Slot(entry.sign, entry.magnitude, shifts_[entry.sign])] += entry.count;
    }
  }
  return rings_.data();
}

void Bins::Prefetch(size_t expected_values) const {
  constexpr uint32_t kPerLine = 64 / sizeof(uint64_t);
  const size_t slots = std::min<size_t>(expected_values / 2, binning::kBinsPerSign / 4);
  for (const Sign sign : kSigns) {
    if (rings_.empty() || extents_[sign].empty()) continue;
    const uint32_t top = extents_[sign].high >> shifts_[sign];
    for (uint32_t below = 0; below < slots; below += kPerLine) {
      __builtin_prefetch(&rings_[Slot(sign, top - below, 0)], /*write=*/1);
    }
  }
}

size_t Bins::HeapBytes() const {
  return entries_.capacity() * sizeof(Entry) + rings_.capacity() * sizeof(uint64_t);
}

}  // namespace quantscope
