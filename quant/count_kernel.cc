#include "quant/count_kernel.h"

#include <cfloat>
#include <cmath>
#include <concepts>
#include <span>

#include "quant/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/count_kernel.cc"
#include <hwy/foreach_target.h>

#include "quant/count_floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::HWY_NAMESPACE {
namespace {

// Other types become floats a piece at a time, in a buffer that stays in the first-level cache.
constexpr size_t kPiece = 2048;

// Each ToFloats takes a multiple of kMaxLanes values. Where floats cannot hold the values exactly,
// it also gathers their range.
template <typename Half>
  requires std::same_as<Half, hwy::float16_t> || std::same_as<Half, hwy::bfloat16_t>
void ToFloats(const Half* values, size_t count, float* HWY_RESTRICT floats, Tally& /*range*/) {
  const Floats d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto halves = hn::LoadU(hn::Rebind<Half, Words>(), values + i);
    auto promoted = hn::PromoteTo(d, halves);
    if constexpr (std::same_as<Half, hwy::float16_t>) {
      // Targets that emulate the conversion read the top exponent as an ordinary one.
      const Vec bits = hn::BitCast(Words(), promoted);
      const auto special = hn::Ge(hn::Abs(promoted), hn::Set(d, 65536.0F));
      promoted = hn::IfThenElse(special, hn::BitCast(d, hn::Or(bits, hn::Set(Words(), kInfinity))),
                                promoted);
    }
    hn::Store(promoted, d, floats + i);
  }
}

void ToFloats(const double* values, size_t count, float* HWY_RESTRICT floats, Tally& range) {
  const hn::CappedTag<double, kMaxLanes / 2> d;
  const hn::Rebind<float, decltype(d)> df;
  auto low = hn::Set(d, range.min);
  auto high = hn::Set(d, range.max);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    hwy::Prefetch(values + i + kPiece);
    const auto value = hn::LoadU(d, values + i);
    const auto finite = hn::IsFinite(value);
    low = hn::IfThenElse(finite, hn::Min(low, value), low);
    high = hn::IfThenElse(finite, hn::Max(high, value), high);
    const auto clamped = hn::Min(hn::Max(value, hn::Set(d, -FLT_MAX)), hn::Set(d, FLT_MAX));
    hn::Store(hn::DemoteTo(df, hn::IfThenElse(finite, clamped, value)), df, floats + i);
  }
  range.min = hn::GetLane(hn::MinOfLanes(d, low));
  range.max = hn::GetLane(hn::MaxOfLanes(d, high));
}

// Left to the compiler's vectoriser.
template <std::integral Integer>
void ToFloats(const Integer* values, size_t count, float* HWY_RESTRICT floats, Tally& range) {
  using Exact = std::conditional_t<sizeof(Integer) == 8, double, Integer>;
  Integer low = values[0];
  Integer high = values[0];
  for (size_t i = 0; i < count; ++i) {
    const Integer value = values[i];
    low = value < low ? value : low;
    high = value > high ? value : high;
    floats[i] = static_cast<float>(static_cast<Exact>(value));
  }
  range.Include(static_cast<double>(low));
  range.Include(static_cast<double>(high));
}

template <typename T>
Tally CountConverted(const void* data, size_t count, Bins& bins) {
  const auto* values = static_cast<const T*>(data);
  FloatCounter counter(bins);
  Tally range;
  alignas(64) float floats[kPiece];
  for (size_t done = 0; done < count; done += kPiece) {
    const size_t size = std::min(kPiece, count - done);
    const size_t whole = size / kMaxLanes * kMaxLanes;
    if (whole != 0) ToFloats(values + done, whole, floats, range);
    if (whole != size) {
      T tail[kMaxLanes];  // Padded with its last value, which leaves the range alone.
      for (size_t i = 0; i < kMaxLanes; ++i) tail[i] = values[done + std::min(whole + i, size - 1)];
      ToFloats(tail, kMaxLanes, floats + whole, range);
    }
    counter.Count(floats, size);
  }
  Tally tally = counter.Finish();
  if (range.min <= range.max) {
    tally.min = range.min;
    tally.max = range.max;
  }
  return tally;
}

Tally CountValues(const void* values, size_t count, ElementType type, Bins& bins) {
  switch (type) {
    case ElementType::kFloat32:
      break;
    case ElementType::kFloat16:
      return CountConverted<hwy::float16_t>(values, count, bins);
    case ElementType::kBFloat16:
      return CountConverted<hwy::bfloat16_t>(values, count, bins);
    case ElementType::kFloat64:
      return CountConverted<double>(values, count, bins);
    case ElementType::kInt8:
      return CountConverted<int8_t>(values, count, bins);
    case ElementType::kInt16:
      return CountConverted<int16_t>(values, count, bins);
    case ElementType::kInt32:
      return CountConverted<int32_t>(values, count, bins);
    case ElementType::kInt64:
      return CountConverted<int64_t>(values, count, bins);
    case ElementType::kUInt8:
      return CountConverted<uint8_t>(values, count, bins);
    case ElementType::kUInt16:
      return CountConverted<uint16_t>(values, count, bins);
    case ElementType::kUInt32:
      return CountConverted<uint32_t>(values, count, bins);
    case ElementType::kUInt64:
      return CountConverted<uint64_t>(values, count, bins);
  }
  FloatCounter counter(bins);
  counter.Count(static_cast<const float*>(values), count);
  return counter.Finish();
}

Tally FindRange(const float* values, size_t count) {
  const Floats d;
  const auto infinity = hn::Inf(d);
  auto low = infinity;
  auto high = hn::Neg(infinity);
  auto poison = hn::Zero(d);  // x - x is zero unless x is NaN or infinite.
  size_t done = 0;
  for (const size_t n = hn::Lanes(d); done + (2 * n) <= count; done += 2 * n) {
    hwy::Prefetch(values + done + kPrefetchAhead);
    hwy::Prefetch(values + done + kPrefetchAhead + n);
    const auto a = hn::LoadU(d, values + done);
    const auto b = hn::LoadU(d, values + done + n);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    poison = hn::Or(poison, hn::Or(hn::Sub(a, a), hn::Sub(b, b)));
  }
  if (!hn::AllFalse(d, hn::IsNaN(poison))) {
    Bins unused;
    return HWY_NAMESPACE::CountValues(values, count, ElementType::kFloat32, unused);
  }
  Tally tally{.min = hn::GetLane(hn::MinOfLanes(d, low)),
              .max = hn::GetLane(hn::MaxOfLanes(d, high))};
  for (const float value : std::span(values + done, count - done)) {
    if (std::isfinite(value)) {
      tally.Include(value);
    } else {
      ++(std::isnan(value) ? tally.nans : tally.infinities);
    }
  }
  return tally;
}

}  // namespace
}  // namespace quantscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope {

HWY_EXPORT(CountValues);
HWY_EXPORT(FindRange);

Tally CountValues(const void* values, size_t count, ElementType type, Bins& bins) {
  return HWY_DYNAMIC_DISPATCH(CountValues)(values, count, type, bins);
}

Tally FindRange(const float* values, size_t count) {
  return HWY_DYNAMIC_DISPATCH(FindRange)(values, count);
}

}  // namespace quantscope
#endif
