#include "quant/histogram.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "quant/count_kernel.h"
#include "quant/distribution.h"
#include "quant/fail.h"
#include "quant/nearest_float.h"

namespace quantscope {
namespace {

uint64_t CheckedSum(uint64_t a, uint64_t b) {
  if (a + b < a) Fail("a histogram's count exceeds 64 bits");
  return a + b;
}

// Returns the number of values.
uint64_t CheckSide(const Bins::Side& side) {
  const auto [low, high] = side.extent;
  if (side.extent == binning::Extent{} && side.counts.empty()) return 0;
  if (low == 0 || low > high || high >= binning::kInfinity) Fail("a histogram's extent is invalid");
  const int shift = side.extent.Shift();
  const size_t bins = (high >> shift) - (low >> shift) + 1;
  if (side.counts.size() != bins) {
    Fail("a histogram has {} bins where its extent needs {}", side.counts.size(), bins);
  }
  if (side.counts.front() == 0 || side.counts.back() == 0) {
    Fail("a histogram has no value at an end of its extent");
  }
  uint64_t total = 0;
  for (const uint64_t count : side.counts) total = CheckedSum(total, count);
  return total;
}

void CheckRange(const Histogram::State& state) {
  Tally binned;
  if (state.zeros != 0) binned.Include(0);
  for (const Sign sign : kSigns) binned.Include(sign, state.sides[sign].extent);
  // Within FLT_MIN, because a process may treat denormals as zero.
  const auto agree = [](double exact, double rounded) {
    return std::isfinite(exact) ? std::abs(NearestFloat(exact) - rounded) <= FLT_MIN
                                : exact == rounded;
  };
  if (!agree(state.min, binned.min) || !agree(state.max, binned.max)) {
    Fail("a histogram's range [{}, {}] disagrees with its bins", state.min, state.max);
  }
}

}  // namespace

Histogram::Histogram(const State& state)
    : count_(state.zeros), zeros_(state.zeros), nans_(state.nans), infinities_(state.infinities) {
  for (const Bins::Side& side : state.sides) count_ = CheckedSum(count_, CheckSide(side));
  CheckRange(state);
  IncludeInRange(state.min, state.max);
  bins_.Add(state.sides);
}

Histogram::State Histogram::state() const {
  return {min_, max_, zeros_, nans_, infinities_, bins_.sides()};
}

void Histogram::Add(const void* values, size_t count, ElementType type) {
  constexpr size_t kFew = 4;  // Not worth starting the kernel, or allocating its rings.
  if (count == 0 || (count <= kFew && type == ElementType::kFloat32)) {
    for (const float value : std::span(static_cast<const float*>(values), count)) {
      AddRepeated(value, 1);
    }
    return;
  }
  bins_.Prefetch(count);
  const Tally tally = CountValues(values, count, type, bins_);
  count_ += count - tally.nans - tally.infinities;
  zeros_ += tally.zeros;
  nans_ += tally.nans;
  infinities_ += tally.infinities;
  IncludeInRange(tally.min, tally.max);
}

void Histogram::AddRepeated(std::span<const Repeated> values) {
  std::vector<Bins::Entry> entries;
  for (const auto [value, times] : values) {
    if (times == 0) continue;
    if (!std::isfinite(value)) {
      (std::isnan(value) ? nans_ : infinities_) += times;
      continue;
    }
    count_ = CheckedSum(count_, times);
    IncludeInRange(value, value);
    const auto magnitude = std::bit_cast<uint32_t>(std::abs(NearestFloat(value)));
    if (magnitude == 0) {
      zeros_ += times;
    } else {
      entries.push_back({value < 0 ? kNegative : kPositive, magnitude, times});
    }
  }
  bins_.Add(entries);
}

void Histogram::Merge(const Histogram& other) {
  const uint64_t count = CheckedSum(count_, other.count_);
  const uint64_t nans = CheckedSum(nans_, other.nans_);
  const uint64_t infinities = CheckedSum(infinities_, other.infinities_);
  if (other.count_ != other.zeros_) bins_.Add(other.bins_.sides());
  infinities_ = infinities;
  nans_ = nans;
  count_ = count;
  zeros_ += other.zeros_;
  IncludeInRange(other.min_, other.max_);
}

double Histogram::Quantile(double q) const {
  if (!(q >= 0 && q <= 1)) Fail("a quantile lies between 0 and 1, not at {}", q);
  return Distribution(*this).Quantile(q);
}

double Histogram::Cdf(double value) const {
  if (count_ == 0 || std::isnan(value)) return std::numeric_limits<double>::quiet_NaN();
  return static_cast<double>(Distribution(*this).CountUpTo(value)) / static_cast<double>(count_);
}

void Histogram::KeepOnlyRecipe(std::function<Histogram()> recipe, size_t bytes) {
  bins_.KeepOnlyRecipe([recipe = std::move(recipe)] { return recipe().bins_.sides(); }, bytes);
}

void Histogram::IncludeInRange(double low, double high) {
  // Adding zero turns -0 into +0, which would otherwise depend on the order of the values.
  min_ = std::min(min_, low + 0.0);
  max_ = std::max(max_, high + 0.0);
}

}  // namespace quantscope
