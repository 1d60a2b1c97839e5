// Seeded sample values for tests and benchmarks.
#pragma once

#include <algorithm>
#include <limits>
#include <random>
#include <vector>

#include "quant/histogram.h"

namespace quantscope {

using Values = std::vector<float>;

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <typename Distribution>
Values Draw(Distribution distribution, size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  Values values(count);
  for (float& value : values) value = static_cast<float>(distribution(random));
  return values;
}

inline Values Normals(size_t count, float sigma = 1, unsigned seed = 1) {
  return Draw(std::normal_distribution<float>(0, sigma), count, seed);
}

inline Values Clamped(Values values, float low, float high) {
  for (float& value : values) value = std::clamp(value, low, high);
  return values;
}

inline Histogram HistogramOf(const Values& values) {
  Histogram histogram;
  histogram.Add(values);
  return histogram;
}

}  // namespace quantscope
