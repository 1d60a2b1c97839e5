#include "calibrate/drift/range_use.h"

#include <cmath>

#include "quant/choose.h"
#include "quant/distribution.h"

namespace quantscope {
namespace {

// In healthy windows of 32 samples on the benchmark's nets, no tensor's spread changed by more than
// a factor of 1.2, its mean by 0.33 deviations, or its clipped share by 0.3%. Changes that cost the
// outputs 6 dB went beyond a factor of 3, or clipped 2%.
constexpr double kLeastFactor = 1.5;
constexpr double kLeastShift = 0.75;  // In standard deviations.
constexpr double kLeastClipped = 0.01;
constexpr double kLeastLossDecibels = 3;  // Clipping by a hair, as of white pixels, does no harm.
constexpr double kChance = 6;             // Standard errors.

bool HasNewNonFinite(const RangeUse& calibrated, const RangeUse& now) {
  const auto total = [](const RangeUse& use) {
    return static_cast<double>(use.count + use.nans + use.infinities);
  };
  // Nothing is known of a tensor that the conversion added, and a mask may rightly hold -inf.
  if (total(calibrated) == 0) return now.nans != 0;
  const auto is_new = [&](uint64_t RangeUse::* kind) {
    return now.*kind * total(calibrated) > 10 * total(now) * calibrated.*kind;
  };
  return is_new(&RangeUse::nans) || is_new(&RangeUse::infinities);
}

}  // namespace

RangeUse::RangeUse(const Histogram& histogram, const std::optional<QuantParams>& range,
                   bool in_int8)
    : observed_in_int8(in_int8),
      count(histogram.count()),
      nans(histogram.nan_count()),
      infinities(histogram.inf_count()) {
  if (count == 0 || !range) return;
  const QuantParams& params = *range;
  constexpr double kTail = 1e-3;
  const Distribution values(histogram);
  const auto total = static_cast<double>(count);
  non_zero_share = static_cast<double>(count - histogram.zero_count()) / total;
  low = values.Quantile(kTail);
  high = values.Quantile(1 - kTail);
  levels = params.Quantize(high) - params.Quantize(low) + 1;
  Distortion distortion = MeasureDistortion(values, params);
  mean = (values.side(kPositive).sum() - values.side(kNegative).sum()) / total;
  deviation = std::sqrt(std::max(distortion.mean_square - mean * mean, 0.0));
  if (observed_in_int8) {
    // An end that stands for zero is where a Relu put its values.
    const double half_step = params.scale / 2.0;
    const uint64_t at_ends =
        (params.min() < 0 ? values.CountBelow(params.min() + half_step) : 0) +
        (params.max() > 0 ? count - values.CountBelow(params.max() - half_step) : 0);
    distortion.clipped_share = static_cast<double>(at_ends) / total;
    distortion.mean_squared_error = half_step * half_step / 3 * non_zero_share;
  }
  clipped_share = distortion.clipped_share;
  sqnr_db = distortion.sqnr_db();
}

std::string_view NameOf(Change change) {
  constexpr std::string_view kNames[] = {"", "has new NaN or inf", "grew", "shrank", "shifted"};
  return kNames[static_cast<int>(change)];
}

Change FindChange(const RangeUse& calibrated, const RangeUse& now) {
  if (HasNewNonFinite(calibrated, now)) return Change::kNotFinite;
  if (calibrated.levels == 0 || now.levels == 0) return Change::kNone;

  // A few values, or a few that are not zero, vary more by chance.
  const double values = std::min(calibrated.count, now.count) *
                        std::max(calibrated.non_zero_share, now.non_zero_share);
  const double chance = kChance / std::sqrt(std::max(values, 1.0));
  const auto is_far_wider = [&](const RangeUse& a, const RangeUse& b) {
    const double factor = kLeastFactor * (1 + chance);
    return a.deviation > factor * b.deviation && a.high - a.low > factor * (b.high - b.low);
  };
  // Rounding in the sums can make a constant look as if it had moved.
  const double unit = std::max(calibrated.deviation, 1e-3 * std::abs(calibrated.mean));
  const bool moved = std::abs(now.mean - calibrated.mean) > (kLeastShift + chance / 2) * unit;
  const bool clips =
      now.clipped_share > 2 * calibrated.clipped_share + kLeastClipped + chance * chance / 3 &&
      (now.observed_in_int8 || now.sqnr_db < calibrated.sqnr_db - kLeastLossDecibels);
  if (!moved && !clips && !is_far_wider(now, calibrated) && !is_far_wider(calibrated, now))
    return Change::kNone;

  const double at_top = now.high - calibrated.high;
  const double at_bottom = now.low - calibrated.low;
  const bool is_narrower = now.deviation < calibrated.deviation;
  if (2 * std::abs(at_top - at_bottom) < std::abs(at_top + at_bottom) || (clips && is_narrower))
    return Change::kShifted;
  return is_narrower ? Change::kShrank : Change::kGrew;
}

}  // namespace quantscope
