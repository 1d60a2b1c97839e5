#include "quant/least_error.h"

#include <cfloat>
#include <numeric>

namespace quantscope {
namespace {

// With zero as the only level, a value's error is its magnitude. Each further level k, at
// k * scale, removes some of that error, and never more than the level before it did.
class ErrorModel {
 public:
  ErrorModel(const Distribution& values, Norm norm) : values_(values), norm_(norm) {}

  double Error(double scale, int32_t negative_levels, int32_t positive_levels) const {
    return SideError(values_.side(kNegative), scale, negative_levels) +
           SideError(values_.side(kPositive), scale, positive_levels);
  }

  // The error of the values beyond the levels, were all others exact: a bound for smaller scales.
  double ClippingBound(double scale, int32_t levels) const {
    double bound = 0;
    for (const Sign sign : kSigns) {
      const Magnitudes& side = values_.side(sign);
      const double edge = scale * levels;
      const double excess = side.Excess(edge);
      const double count = std::max<double>(1, side.CountAbove(edge));
      bound += norm_ == Norm::kL1 ? excess : excess * excess / count;
    }
    return bound;
  }

  // Hands levels to the negative side for as long as they gain more there. Levels that neither side
  // needs are room for new values, and are shared out in proportion to how far the sides reach.
  int32_t BestZeroPoint(double scale, int32_t levels) const {
    const double below = values_.side(kNegative).max() / scale;
    const double above = values_.side(kPositive).max() / scale;
    if (std::ceil(below) + std::ceil(above) < levels) {
      const double share = std::round(levels * below / (below + above));
      return static_cast<int32_t>(std::clamp(share, std::ceil(below), levels - std::ceil(above)));
    }
    if (above == 0) return levels;
    const auto negative_gains_more = [&](int32_t taken) {
      return Gain(values_.side(kNegative), scale, taken + 1) >
             Gain(values_.side(kPositive), scale, levels - taken);
    };
    int32_t low = 0;
    for (int32_t high = levels; low < high;) {
      const int32_t middle = std::midpoint(low, high);
      if (negative_gains_more(middle)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // The most error that the bins could make up for values that in truth have none.
  double Blur() const {
    const int power = static_cast<int>(norm_);
    return (values_.side(kNegative).Blur(power) + values_.side(kPositive).Blur(power)) / power;
  }

 private:
  double Gain(const Magnitudes& side, double scale, int32_t level) const {
    const double excess = side.Excess((level - 0.5) * scale);
    return 2 * (norm_ == Norm::kL2 ? scale * excess : excess - side.Excess(level * scale));
  }

  double SideError(const Magnitudes& side, double scale, int32_t levels) const {
    const auto reached = static_cast<int32_t>(std::min<double>(levels, (side.max() / scale) + 1));
    double gain = 0;
    for (int32_t level = reached; level > 0; --level) gain += Gain(side, scale, level);
    return std::max(0.0, (norm_ == Norm::kL2 ? side.sum_of_squares() : side.sum()) - gain);
  }

  const Distribution& values_;
  Norm norm_;
};

struct Candidate {
  QuantParams params;
  double error;
};

// The zero point follows from the scale, so the search has one dimension.
class ScaleSearch {
 public:
  ScaleSearch(const Distribution& values, Norm norm, const Grid& grid)
      : values_(values),
        model_(values, norm),
        grid_(grid),
        required_zero_point_(grid.RequiredZeroPoint(values.min(), values.max())),
        covering_scale_(ParamsForRange(values.min(), values.max(), grid).scale),
        best_(Evaluate(covering_scale_)) {}

  QuantParams Run() {
    std::vector<Interval> intervals = Sweep();
    if (grid_.power_of_two) return best_.params;
    Refine(std::move(intervals), 0.5);
    if (grid_.max_level() > kMostResolvedLevels) return best_.params;
    Refine(Comb(), 0.005);
    // Floats of few digits resonate with these.
    const double power_below = std::exp2(std::floor(std::log2(best_.params.scale)));
    Try(power_below);
    Try(2 * power_below);
    TryLattices();
    return best_.params;
  }

 private:
  static constexpr int32_t kMostResolvedLevels = 1023;  // Finer steps are narrower than the bins.

  struct Interval {
    Candidate low;
    Candidate high;
    double error() const { return std::min(low.error, high.error); }
  };

  Candidate Evaluate(double wanted) const {
    const float scale = UsableScale(wanted);
    const int32_t levels = grid_.max_level();
    const int32_t zero_point =
        required_zero_point_ ? *required_zero_point_ : model_.BestZeroPoint(scale, levels);
    return {{scale, zero_point, grid_.bits}, model_.Error(scale, zero_point, levels - zero_point)};
  }

  Candidate Try(double scale) {
    const Candidate candidate = Evaluate(scale);
    if (candidate.error < best_.error) best_ = candidate;
    return candidate;
  }

  // Steps down from twice the covering scale, which can suit a few values better, until clipping
  // alone costs more than the best error.
  std::vector<Interval> Sweep() {
    const int steps_per_octave = grid_.power_of_two ? 1 : 4;
    std::vector<Interval> intervals;
    Candidate previous = Try(2 * covering_scale_);
    for (int step = 1 - steps_per_octave; previous.params.scale > FLT_MIN; ++step) {
      const Candidate next = Try(covering_scale_ * std::exp2(-1.0 * step / steps_per_octave));
      intervals.push_back({next, previous});
      if (step > 0 && model_.ClippingBound(next.params.scale, grid_.max_level()) >= best_.error) {
        break;
      }
      previous = next;
    }
    return intervals;
  }

  // Spikes and values of few digits make dips too narrow for halving to notice. From one of these
  // scales to the next, the top level moves by a sixth of a step.
  std::vector<Interval> Comb() {
    constexpr int kTeeth = 40;
    const double centre = best_.params.scale;
    const auto tooth = [&](int i) { return Try(centre * std::exp(i / (6.0 * grid_.max_level()))); };
    std::vector<Interval> intervals = {{tooth(-kTeeth), tooth(1 - kTeeth)}};
    for (int i = 2 - kTeeth; i <= kTeeth; ++i)
      intervals.push_back({intervals.back().high, tooth(i)});
    return intervals;
  }

  // Halves every interval that could hold a better scale. How far midpoints stray from their
  // interval's ends tells how rough the error is: many values make it smooth and the search
  // short, while a few make it jagged, and its dips worth finding.
  void Refine(std::vector<Interval> intervals, double slack) {
    const size_t most_intervals = std::clamp(32768 / grid_.max_level(), 3, 128);
    constexpr int kMostRounds = 20;  // By then the ends are neighbouring floats.
    for (int round = 0; round < kMostRounds && best_.error > 0; ++round) {
      std::erase_if(intervals,
                    [&](const Interval& i) { return i.error() > best_.error * (1 + slack); });
      std::ranges::stable_sort(intervals, {}, &Interval::error);
      if (intervals.empty()) return;
      intervals.resize(std::min(intervals.size(), most_intervals), intervals.front());
      std::vector<Interval> halves;
      double roughness = 0;
      for (const auto& [low, high] : intervals) {
        const Candidate middle = Try(std::sqrt(double{low.params.scale} * high.params.scale));
        const double expected = std::midpoint(low.error, high.error);
        if (expected > 0) roughness += std::pow(std::min(1.0, (middle.error / expected) - 1), 2);
        halves.push_back({low, middle});
        halves.push_back({middle, high});
      }
      slack = 3 * std::sqrt(roughness / static_cast<double>(intervals.size()));
      // A gain of a hundredth of a percent is not worth another round.
      if (round > 3 && slack < 1e-4) break;
      intervals = std::move(halves);
    }
  }

  // Pixels and other whole multiples of one step have no error at all on the right grid, and that
  // grid has a level exactly on the extreme value.
  void TryLattices() {
    const Magnitudes& positive = values_.side(kPositive);
    const Magnitudes& negative = values_.side(kNegative);
    const size_t distinct = positive.occupied_bins() + negative.occupied_bins();
    if (distinct > static_cast<size_t>(grid_.max_level())) return;
    const double extreme = std::max(positive.max(), negative.max());
    const auto finest = static_cast<int32_t>(
        std::min<double>(std::round(extreme / covering_scale_), kMostResolvedLevels));
    std::optional<Candidate> lattice;
    for (int32_t level = finest; level > 0 && level >= finest / 2; --level) {
      const Candidate candidate = Try(extreme / level);
      if (!lattice || candidate.error < lattice->error) lattice = candidate;
    }
    if (lattice && lattice->error <= model_.Blur()) best_ = *lattice;
  }

  const Distribution& values_;
  ErrorModel model_;
  Grid grid_;
  std::optional<int32_t> required_zero_point_;
  double covering_scale_;
  Candidate best_;
};

}  // namespace

double TotalError(const Distribution& values, Norm norm, const QuantParams& params) {
  return ErrorModel(values, norm)
      .Error(params.scale, params.zero_point, params.max_level() - params.zero_point);
}

QuantParams LeastError(const Distribution& values, Norm norm, const Grid& grid) {
  return ScaleSearch(values, norm, grid).Run();
}

}  // namespace quantscope
