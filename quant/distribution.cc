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

// Whole numbers and bfloat16 have fewer digits than the bins, and show it by skipping every other.
bool LiesOnBinEdges(const Bins::Side& side, int shift) {
  if (((side.extent.low | side.extent.high) & ((2U << shift) - 1)) != 0) return false;
  for (size_t i = 1; i < side.counts.size(); i += 2) {
    if (side.counts[i] != 0) return false;
  }
  return true;
}

}  // namespace

Magnitudes::Magnitudes(const Bins::Side& side) : shift_(side.extent.Shift()) {
  const std::vector<uint64_t>& counts = side.counts;
  if (counts.empty()) return;
  first_bin_ = side.extent.low >> shift_;
  const auto edge = [&](size_t index) -> double {
    const auto bits = static_cast<uint32_t>((first_bin_ + index) << shift_);
    return std::bit_cast<float>(std::clamp(bits, side.extent.low, side.extent.high));
  };
  const size_t last = counts.size() - 1;
  max_ = edge(last + 1);
  const bool on_edges = LiesOnBinEdges(side, shift_);

  // The last bin is taken to be no denser than the one before it.
  const double neighbour = last == 0 ? 0 : edge(last) - edge(last - 1);
  const uint64_t spread_in_last =
      neighbour == 0
          ? 0
          : std::min(counts[last] - 1, Portion(counts[last - 1], (max_ - edge(last)) / neighbour));

  bins_.resize(counts.size() + 1);
  counts_above_.resize(bins_.size());
  double excess = 0;
  // From the top down: some values lie on a bin's upper edge, and the others spread within it.
  const auto describe = [&](size_t index, double low, double high, uint64_t on_top,
                            uint64_t spread) {
    count_ += on_top;
    const auto above = static_cast<double>(count_);
    const auto inside = static_cast<double>(spread);
    const double width = high - low;
    bins_[index] = {high, width, width > 0 ? inside / width : 0, above, excess};
    counts_above_[index] = count_;
    excess += (above + (inside / 2)) * width;
    sum_of_squares_ += (static_cast<double>(on_top) * high * high) +
                       (inside * ((low * high) + (width * width * (1.0 / 3))));
    count_ += spread;
  };
  describe(last + 1, edge(last), max_, counts[last] - spread_in_last, spread_in_last);
  for (size_t i = last; i-- > 0;) {
    const uint64_t on_top = on_edges && i + 1 < last ? counts[i + 1] : 0;
    describe(i + 1, edge(i), edge(i + 1), on_top, on_edges ? 0 : counts[i]);
  }
  describe(0, edge(0), edge(0), on_edges && last > 0 ? counts[0] : 0, 0);
  occupied_bins_ = counts.size() - std::ranges::count(counts, 0);
}

uint64_t Magnitudes::CountAbove(double threshold) const {
  if (threshold >= max_) return 0;
  const size_t i = IndexOf(threshold);
  const Bin& bin = bins_[i];
  if (bin.density == 0) return counts_above_[i];
  const uint64_t inside = counts_above_[i - 1] - counts_above_[i];
  return counts_above_[i] + Portion(inside, (bin.high - threshold) / bin.width);
}

uint64_t Magnitudes::CountFrom(double threshold) const {
  return threshold > max_ ? 0 : CountAbove(std::nextafter(static_cast<float>(threshold), 0.0F));
}

double Magnitudes::WithRankFromTop(double rank) const {
  const auto bin = std::ranges::lower_bound(bins_, rank, std::greater(), &Bin::above);
  if (bin == bins_.end()) return max_;
  if (bin->density == 0) return bin->high - bin->width;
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

uint64_t Distribution::CountUpTo(double value) const {
  return value < 0 ? sides_[kNegative].CountFrom(-value)
                   : count() - sides_[kPositive].CountAbove(std::abs(value));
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
