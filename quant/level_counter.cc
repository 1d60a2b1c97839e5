#include "quant/level_counter.h"

#include <algorithm>
#include <utility>

#include "quant/distribution.h"
#include "quant/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/level_counter.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The pair low <= high has the slot high * (high + 1) / 2 + low. Leaving out its mirror image keeps
// the common pairs within the first-level cache. Two zeros are so common after a Relu that their
// increments would wait for each other, so they have a slot for each lane, after the others.
constexpr size_t kOrderedPairs = 256 * 257 / 2;
constexpr size_t kStep = 32;  // Pairs.
constexpr size_t kLag = 4;    // Steps between listing a slot and using it, to let its store finish.

// Pairs each level in the first half with its place in the second, since neighbours are often
// equal.
void CountPairs(const uint8_t* levels, size_t pairs, uint32_t* table) {
  const hn::CappedTag<uint16_t, kStep> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  alignas(64) uint16_t slots[kLag][kStep];
  const size_t steps = pairs / kStep;
  for (size_t step = 0; step < steps + kLag; ++step) {
    uint16_t* const due = slots[step % kLag];
    if (step >= kLag) {
#pragma GCC unroll 32
      for (size_t i = 0; i < kStep; ++i) ++table[static_cast<volatile uint16_t*>(due)[i]];
    }
    for (size_t i = 0; step < steps && i < kStep; i += hn::Lanes(d)) {
      const auto first = hn::PromoteTo(d, hn::LoadU(bytes, levels + step * kStep + i));
      const auto second = hn::PromoteTo(d, hn::LoadU(bytes, levels + pairs + step * kStep + i));
      const auto high = hn::Max(first, second);
      const auto slot =
          hn::Add(hn::ShiftRight<1>(hn::MulAdd(high, high, high)), hn::Min(first, second));
      const auto zeros = hn::Eq(high, hn::Zero(d));
      hn::Store(hn::IfThenElse(zeros, hn::Iota(d, kOrderedPairs + i), slot), d, due + i);
    }
  }
}

}  // namespace
}  // namespace quantscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope {

HWY_EXPORT(CountPairs);

void LevelCounter::Add(std::span<const uint8_t> levels) {
  using HWY_NAMESPACE::kStep;
  constexpr size_t kWorthATable = 8192;
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  while (levels.size() >= kWorthATable) {
    const size_t pairs = std::min(levels.size(), kMostAtOnce) / (2 * kStep) * kStep;
    pairs_.resize(HWY_NAMESPACE::kOrderedPairs + kStep);
    if (unfolded_pairs_ + pairs > UINT32_MAX) FoldPairs();
    HWY_DYNAMIC_DISPATCH(CountPairs)(levels.data(), pairs, pairs_.data());
    unfolded_pairs_ += pairs;
    levels = levels.subspan(2 * pairs);
  }
  for (const uint8_t level : levels) ++counts_[level];
}

void LevelCounter::FoldPairs() {
  if (std::exchange(unfolded_pairs_, 0) == 0) return;
  auto pair = pairs_.begin();
  for (size_t high = 0; high < counts_.size(); ++high) {
    uint64_t row = 0;
    for (size_t low = 0; low <= high; ++low, ++pair) {
      counts_[low] += *pair;
      row += *pair;
    }
    counts_[high] += row;
  }
  for (; pair != pairs_.end(); ++pair) counts_[0] += 2 * uint64_t{*pair};
  std::ranges::fill(pairs_, 0);
}

LevelCounts LevelCounter::Take() {
  FoldPairs();
  return std::exchange(counts_, {});
}

Histogram Dequantized(const LevelCounts& counts, const QuantParams& params) {
  std::vector<Histogram::Repeated> values;
  values.reserve(counts.size());
  for (int level = 0; level < std::ssize(counts); ++level) {
    values.push_back({static_cast<float>(params.Dequantize(level)), counts[level]});
  }
  Histogram histogram;
  histogram.AddRepeated(values);
  return histogram;
}

LevelCounts Quantized(const Histogram& histogram, const QuantParams& params) {
  const Distribution values(histogram);
  LevelCounts counts{};
  uint64_t placed = 0;
  for (int level = 0; level + 1 < std::ssize(counts); ++level) {
    const uint64_t below = values.CountBelow(params.Dequantize(level) + params.scale / 2.0);
    counts[level] = std::max(below, placed) - placed;
    placed += counts[level];
  }
  counts.back() = values.count() - placed;
  return counts;
}

}  // namespace quantscope
#endif
