// A histogram read as a distribution, for choosers and resampling: values lie evenly within each
// bin, except that what crowds a sign's last bin lies exactly on its extreme, as saturation does,
// and that values with few digits lie on the bins' edges.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "quant/histogram.h"

namespace quantscope {

// The absolute values of one sign. Every query by magnitude takes constant time.
class Magnitudes {
 public:
  explicit Magnitudes(const Bins::Side& side);

  uint64_t count() const { return count_; }
  double max() const { return max_; }
  size_t occupied_bins() const { return occupied_bins_; }
  double sum() const { return Excess(0); }
  double sum_of_squares() const { return sum_of_squares_; }

  // The sum of (x - threshold) over the values x above it.
  double Excess(double threshold) const {
    if (threshold >= max_) return 0;
    const Bin& bin = BinOf(threshold);
    const double reach = bin.high - threshold;
    const double inside = std::min(reach, bin.width);
    return bin.excess + (bin.above * reach) + (bin.density * inside * (reach - (inside / 2)));
  }

  uint64_t CountAbove(double threshold) const;
  uint64_t CountFrom(double threshold) const;  // Counts those equal to it too.

  // The magnitude that `rank` values exceed, for 0 <= rank <= count().
  double WithRankFromTop(double rank) const;

  // The sum of each value's bin width to the given power: how much the bins blur.
  double Blur(int power) const;

 private:
  struct Bin {
    double high;
    double width;
    double density;
    double above;   // How many values lie at or above `high`.
    double excess;  // Excess(high).
  };

  size_t IndexOf(double magnitude) const {
    const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude));
    return std::max((bits >> shift_) + 1, first_bin_) - first_bin_;
  }
  const Bin& BinOf(double magnitude) const { return bins_[IndexOf(magnitude)]; }

  std::vector<Bin> bins_;               // The first stands for everything below the smallest value.
  std::vector<uint64_t> counts_above_;  // Bin::above, exact beyond 2^53.
  int shift_ = 0;
  uint32_t first_bin_ = 0;
  uint64_t count_ = 0;
  size_t occupied_bins_ = 0;
  double max_ = 0;
  double sum_of_squares_ = 0;
};

class Distribution {
 public:
  explicit Distribution(const Histogram& histogram) : Distribution(histogram.state()) {}

  const Magnitudes& side(Sign sign) const { return sides_[sign]; }
  uint64_t count() const { return sides_[kNegative].count() + zeros_ + sides_[kPositive].count(); }
  double min() const { return min_; }
  double max() const { return max_; }

  uint64_t CountBelow(double value) const;
  uint64_t CountUpTo(double value) const;  // Counts those equal to it too.
  double Quantile(double q) const;

 private:
  explicit Distribution(const Histogram::State& state);

  std::array<Magnitudes, 2> sides_;
  uint64_t zeros_;
  double min_;
  double max_;
};

}  // namespace quantscope
