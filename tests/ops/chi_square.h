// Pearson's test against the binomial distribution, sharing no arithmetic with the sampler.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace quantscope::binomial {

// The chi-square statistic as a standard normal score (Wilson and Hilferty). Samples of the right
// distribution exceed kRejected with probability 3e-7.
inline constexpr double kRejected = 5;

inline double ChiSquareScore(std::span<const int64_t> samples, int64_t n, double p) {
  // P(k+1) / P(k) over twelve deviations on each side, then normalised.
  const long double mean = static_cast<long double>(n) * p;
  const long double reach = 12 * std::sqrt(mean * (1 - p)) + 30;
  const auto low = static_cast<int64_t>(std::max(0.0L, mean - reach));
  const auto high = static_cast<int64_t>(std::min<long double>(n, mean + reach));
  std::vector<long double> weights{1};
  for (int64_t k = low; k < high; ++k) {
    weights.push_back(weights.back() * (n - k) / (k + 1) * p / (1.0L - p));
  }
  const long double total = std::reduce(weights.begin(), weights.end());

  std::vector<int64_t> seen(weights.size());
  for (const int64_t sample : samples) {
    if (sample < low || sample > high) return INFINITY;
    ++seen[sample - low];
  }

  // Neighbours are pooled into at most 200 cells, none of which expects few samples.
  const double size = samples.size();
  const double least = weights.size() > 200 ? size / 200 : 20;
  double statistic = 0, freedom = -1, expected = 0, observed = 0, left = size;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double here = size * weights[i] / total;
    expected += here;
    left -= here;
    observed += seen[i];
    if ((expected < least || left < least) && i + 1 < weights.size()) continue;
    statistic += (observed - expected) * (observed - expected) / expected;
    ++freedom;
    expected = observed = 0;
  }
  const double variance = 2 / (9 * freedom);
  return (std::cbrt(statistic / freedom) - 1 + variance) / std::sqrt(variance);
}

}  // namespace quantscope::binomial
