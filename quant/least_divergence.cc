#include "quant/least_divergence.h"

#include <limits>
#include <tuple>

namespace quantscope {
namespace {

double XLogX(double x) { return x > 0 ? x * std::log(x) : 0; }

// One sign's non-zero values in equal slices, with running sums that price any clipping point.
class Slices {
 public:
  Slices(const Magnitudes& side, double width, double reach) : total_(side.count()) {
    const auto size = static_cast<size_t>(std::ceil(std::min(side.max(), reach) / width));
    sums_.resize(size + 1);
    for (size_t i = 1; i <= size; ++i) {
      const double below = total_ - static_cast<double>(side.CountAbove(width * i));
      const double count = below - sums_[i - 1].count;
      sums_[i] = {below, sums_[i - 1].x_log_x + XLogX(count), sums_[i - 1].occupied + (count > 0)};
    }
  }

  size_t size() const { return sums_.size() - 1; }
  double CountIn(size_t kept) const { return sums_[kept].count; }

  // The sum of p * log(p / q) over the first `kept` slices, in counts. p has the clipped values in
  // its last slice; q lacks them, and is level across the occupied slices of each step.
  double Divergence(size_t kept, double slices_per_step) const {
    if (kept == 0) return 0;
    const double clipped = total_ - sums_[kept].count;
    const double last = sums_[kept].count - sums_[kept - 1].count;
    double divergence = sums_[kept - 1].x_log_x + XLogX(last + clipped);
    size_t begin = 0;
    for (double step = 0.5; begin < kept; ++step) {
      const size_t end = std::min(kept, static_cast<size_t>(std::lround(step * slices_per_step)));
      const double q = sums_[end].count - sums_[begin].count;
      double p = q;
      double occupied = sums_[end].occupied - sums_[begin].occupied;
      if (end == kept && clipped > 0) {
        p += clipped;
        occupied += last == 0;
      }
      constexpr double kUnseen = 1e-4;  // Stands in for a step that holds only clipped values.
      if (p > 0) divergence -= p * std::log(std::max(q, kUnseen) / occupied);
      begin = end;
    }
    return divergence;
  }

 private:
  struct Sums {
    double count = 0;
    double x_log_x = 0;
    double occupied = 0;
  };
  double total_;
  std::vector<Sums> sums_;
};

}  // namespace

QuantParams LeastDivergence(const Distribution& values, const Grid& grid) {
  const Magnitudes& positive = values.side(kPositive);
  const Magnitudes& negative = values.side(kNegative);
  const auto total = static_cast<double>(positive.count() + negative.count());
  const auto range_within = [&](double threshold) {
    return ParamsForRange(std::max(std::min(values.min(), 0.0), -threshold),
                          std::min(std::max(values.max(), 0.0), threshold), grid);
  };

  // Divergence alone would shrink the range onto any spike, so the bulk is always kept; and the
  // slices reach only so far past it, so that one outlier cannot squeeze it into the first.
  constexpr double kMostClipped = 0.001;
  constexpr double kReachPastBulk = 8;
  const double bulk = std::max(positive.WithRankFromTop(kMostClipped * total / 2),
                               negative.WithRankFromTop(kMostClipped * total / 2));
  const double reach = std::min(std::max(positive.max(), negative.max()), kReachPastBulk * bulk);
  if (reach == 0) return ParamsForRange(values.min(), values.max(), grid);

  // Steps finer than these show no more of the histogram's shape.
  const double steps = std::min(grid.max_level(), 2047);
  const double span = std::min(positive.max(), reach) + std::min(negative.max(), reach);
  const double width = span / std::max(2048.0, 8 * (steps + 1));
  const std::array<Slices, 2> sides = {Slices(positive, width, reach),
                                       Slices(negative, width, reach)};

  const size_t widest = std::max(sides[kPositive].size(), sides[kNegative].size());
  const size_t narrowest = std::min(widest, static_cast<size_t>(std::ceil(bulk / width)));
  const size_t stride = 1 + ((widest - narrowest) / 128);
  size_t best = widest;
  double least = std::numeric_limits<double>::infinity();
  for (size_t dropped = 0; dropped <= widest - narrowest; dropped += stride) {
    const size_t threshold = widest - dropped;
    const double step = range_within(width * threshold).scale * (grid.max_level() / steps);
    double divergence = 0;
    double unclipped = 0;
    for (const Slices& side : sides) {
      const size_t kept = std::min(threshold, side.size());
      divergence += side.Divergence(kept, std::clamp<double>(step / width, 1, 2.0 * widest));
      unclipped += side.CountIn(kept);
    }
    divergence += total * std::log(unclipped / total);  // Normalises q.
    if (divergence < least) std::tie(least, best) = std::pair(divergence, threshold);
  }
  return range_within(width * best);
}

}  // namespace quantscope
