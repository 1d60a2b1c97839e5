#include "quant/count_kernel.h"

#include <cfloat>
#include <cmath>
#include <concepts>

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
HWY_NOINLINE void ToFloats(const Half* values, size_t count, float* HWY_RESTRICT floats,
                           Tally& /*range*/) {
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

HWY_NOINLINE void ToFloats(const double* values, size_t count, float* HWY_RESTRICT floats,
                           Tally& range) {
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
HWY_NOINLINE void ToFloats(const Integer* values, size_t count, float* HWY_RESTRICT floats,
                           Tally& range) {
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

// Stands in for FloatCounter where only the range is wanted.
class RangeFinder {
 public:
  void Count(const float* values, size_t count) {
    const Floats d;
    const size_t lanes = hn::Lanes(d);
    auto low = hn::Set(d, kFloatInfinity);
    auto high = hn::Neg(low);
    size_t finite = 0;
    size_t done = 0;
    for (; done + lanes <= count; done += lanes) {
      hwy::Prefetch(values + done + kPrefetchAhead);
      const auto value = hn::LoadU(d, values + done);
      const auto is_finite = hn::IsFinite(value);
      low = hn::Min(low, hn::IfThenElse(is_finite, value, hn::Set(d, kFloatInfinity)));
      high = hn::Max(high, hn::IfThenElse(is_finite, value, hn::Set(d, -kFloatInfinity)));
      finite += hn::CountTrue(d, is_finite);
    }
    if (finite != 0) {
      tally_.Include(hn::GetLane(hn::MinOfLanes(d, low)));
      tally_.Include(hn::GetLane(hn::MaxOfLanes(d, high)));
    }
    // Values that are not finite are rare, so telling them apart may take a second look.
    for (size_t i = finite == done ? done : 0; i < count; ++i) {
      if (std::isfinite(values[i])) {
        tally_.Include(values[i]);
      } else {
        ++(std::isnan(values[i]) ? tally_.nans : tally_.infinities);
      }
    }
  }

  Tally Finish() const { return tally_; }

 private:
  static constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();
  Tally tally_;
};

template <typename T, typename Counter>
Tally FeedConverted(const void* data, size_t count, Counter& counter) {
  const auto* values = static_cast<const T*>(data);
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

template <typename Counter>
Tally Feed(const void* values, size_t count, ElementType type, Counter& counter) {
  switch (type) {
    case ElementType::kFloat32:
      break;
    case ElementType::kFloat16:
      return FeedConverted<hwy::float16_t>(values, count, counter);
    case ElementType::kBFloat16:
      return FeedConverted<hwy::bfloat16_t>(values, count, counter);
    case ElementType::kFloat64:
      return FeedConverted<double>(values, count, counter);
    case ElementType::kInt8:
      return FeedConverted<int8_t>(values, count, counter);
    case ElementType::kInt16:
      return FeedConverted<int16_t>(values, count, counter);
    case ElementType::kInt32:
      return FeedConverted<int32_t>(values, count, counter);
    case ElementType::kInt64:
      return FeedConverted<int64_t>(values, count, counter);
    case ElementType::kUInt8:
      return FeedConverted<uint8_t>(values, count, counter);
    case ElementType::kUInt16:
      return FeedConverted<uint16_t>(values, count, counter);
    case ElementType::kUInt32:
      return FeedConverted<uint32_t>(values, count, counter);
    case ElementType::kUInt64:
      return FeedConverted<uint64_t>(values, count, counter);
  }
  counter.Count(static_cast<const float*>(values), count);
  return counter.Finish();
}

Tally CountValues(const void* values, size_t count, ElementType type, Bins& bins) {
  FloatCounter counter(bins);
  return Feed(values, count, type, counter);
}

Tally FindRange(const void* values, size_t count, ElementType type) {
  RangeFinder finder;
  return Feed(values, count, type, finder);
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

Tally FindRange(const void* values, size_t count, ElementType type) {
  return HWY_DYNAMIC_DISPATCH(FindRange)(values, count, type);
}

}  // namespace quantscope
#endif
