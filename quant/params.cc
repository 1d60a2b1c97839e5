#include "quant/params.h"

#include <cfloat>

namespace quantscope {

std::optional<int32_t> Grid::RequiredZeroPoint(double min, double max) const {
  if (fixed_zero_point || !symmetric) return fixed_zero_point;
  if (min >= 0) return 0;
  return max <= 0 ? max_level() : (max_level() + 1) / 2;
}

float UsableScale(double scale) {
  // Both bounds are powers of two, so a scale that was one stays one.
  return static_cast<float>(std::clamp<double>(scale, FLT_MIN, 0x1p127));
}

QuantParams ParamsForRange(double min, double max, const Grid& grid) {
  if (!std::isfinite(min) || !std::isfinite(max) || min > max || (min == 0 && max == 0)) {
    return {.zero_point = grid.fixed_zero_point.value_or(0), .bits = grid.bits};
  }
  const std::optional<int32_t> required = grid.RequiredZeroPoint(min, max);
  const double below = std::clamp<double>(-min, 0, FLT_MAX);
  const double above = std::clamp<double>(max, 0, FLT_MAX);
  const double steps = grid.max_level();
  const auto per_step = [](double span, double count) { return count > 0 ? span / count : 0; };

  double scale = required ? std::max(per_step(below, *required), per_step(above, steps - *required))
                          : (below + above) / steps;
  if (grid.power_of_two) scale = std::exp2(std::ceil(std::log2(UsableScale(scale))));
  const float usable = UsableScale(scale);
  const double nearest = std::min(std::nearbyint(below / usable), steps);
  return {usable, required.value_or(static_cast<int32_t>(nearest)), grid.bits};
}

}  // namespace quantscope
