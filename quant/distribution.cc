#include "quant/distribution.h"

#include <cmath>
#include <functional>
#include <limits>

namespace quantscope {
namespace {

uint64_t Portion(uint64_t count, double share) {
  const double portion = std::round(static_cast<double>(count) * std::max(share, 0.0));
  return portion < static_cast<double>(count) ? static_cast<uint64_t>(portion) : count;
}

}  // namespace

Magnitudes::Magnitudes(const Bins::Side& side)
    : bins_(side.counts.size()), counts_above_(side.counts.size()), shift_(side.extent.Shift()) {
  if (side.counts.empty()) return;
  first_bin_ = side.extent.low >> shift_;
  const auto edge = [&](size_t index) -> double {
    const auto bits = static_cast<uint32_t>((first_bin_ + index) << shift_);
    return std::bit_cast<float>(std::clamp(bits, side.extent.low, side.extent.high));
  };
  const size_t last = bins_.size() - 1;
  max_ = edge(last + 1);

  // The last bin is taken to be no denser than the one before it.
  const double neighbour = last == 0 ? 0 : edge(last) - edge(last - 1);
  const uint64_t spread_in_last =
      neighbour == 0 ? 0
                     : std::min(side.counts[last] - 1,
                                Portion(side.counts[last - 1], (max_ - edge(last)) / neighbour));
  count_ = side.counts[last] - spread_in_last;
  sum_of_squares_ = static_cast<double>(count_) * max_ * max_;

  double excess = 0;
  double high = max_;
  for (size_t i = bins_.size(); i-- > 0;) {
    const uint64_t exact = i == last ? spread_in_last : side.counts[i];
    const auto count = static_cast<double>(exact);
    const auto above = static_cast<double>(count_);
    const double low = edge(i);
    const double width = high - low;
    bins_[i] = {high, width, width > 0 ? count / width : 0, above, excess};
    counts_above_[i] = count_;
    excess += (above + (count / 2)) * width;
    sum_of_squares_ += count * ((low * high) + (width * width * (1.0 / 3)));
    count_ += exact;
    occupied_bins_ += side.counts[i] != 0;
    high = low;
  }
}

uint64_t Magnitudes::CountAbove(double threshold) const {
  return threshold >= max_ ? 0 : CountFrom(threshold);
}

uint64_t Magnitudes::CountFrom(double threshold) const {
  if (count_ == 0 || threshold > max_) return 0;
  const size_t i = IndexOf(threshold);
  const uint64_t inside = (i == 0 ? count_ : counts_above_[i - 1]) - counts_above_[i];
  if (inside == 0) return counts_above_[i];
  return counts_above_[i] + Portion(inside, (bins_[i].high - threshold) / bins_[i].width);
}

double Magnitudes::WithRankFromTop(double rank) const {
  const auto bin = std::ranges::lower_bound(bins_, rank, std::greater(), &Bin::above);
  if (bin == bins_.end()) return max_;
  if (bin->density == 0) return bin->high;
  return bin->high - std::min((rank - bin->above) / bin->density, bin->width);
}

double Magnitudes::Blur(int power) const {
  double blur = 0;
  for (const Bin& bin : bins_) {
    if (bin.density > 0) blur += bin.density * std::pow(bin.width, power + 1);
  }
  return blur;
}

Distribution::Distribution(const Histogram::State& state)
    : sides_{Magnitudes(state.sides[kPositive]), Magnitudes(state.sides[kNegative])},
      zeros_(state.zeros),
      min_(state.min),
      max_(state.max) {}

uint64_t Distribution::CountBelow(double value) const {
  return value <= 0 ? sides_[kNegative].CountAbove(std::abs(value))
                    : count() - sides_[kPositive].CountFrom(value);
}

double Distribution::Quantile(double q) const {
  if (count() == 0) return std::numeric_limits<double>::quiet_NaN();
  if (q <= 0) return min_;
  if (q >= 1) return max_;
  const double below = q * static_cast<double>(count());
  const double above = static_cast<double>(count()) - below;
  double value = 0;
  if (below < static_cast<double>(sides_[kNegative].count())) {
    value = -sides_[kNegative].WithRankFromTop(below);
  } else if (zeros_ == 0 ? sides_[kPositive].count() != 0
                         : above < static_cast<double>(sides_[kPositive].count())) {
    value = sides_[kPositive].WithRankFromTop(above);
  }
  return std::clamp(value, min_, max_);
}

}  // namespace quantscope
