#pragma once

#include <algorithm>
#include <limits>

namespace quantscope::convert {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Interval {
  double low = -kInfinity;
  double high = kInfinity;

  double width() const { return high - low; }
  double peak() const { return std::max(-low, high); }
  bool Covers(Interval other) const { return low <= other.low && other.high <= high; }
  Interval Union(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  Interval Intersection(Interval other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  bool operator==(const Interval&) const = default;
};

inline constexpr Interval kUnbounded;
inline constexpr Interval kRelu{.low = 0};

}  // namespace quantscope::convert
