// Random products with their answers by nested loops, for every back end.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "ops/gemm/plan.h"

namespace quantscope::gemm {

// Small whole numbers, whose sums are exact in any order.
template <typename T>
struct WholeNumbers {
  WholeNumbers(const Dims& shape, std::mt19937& random) : dims(shape), values(CountOf(shape)) {
    for (T& value : values) value = static_cast<int>(random() % 9) - 4;
  }

  // An axis that is missing or of size 1 ignores its coordinate.
  T At(const std::array<int64_t, 4>& index) const {
    int64_t offset = 0;
    for (size_t i = 0; i < dims.size(); ++i) {
      offset = offset * dims[i] + (dims[i] == 1 ? 0 : index[4 - dims.size() + i]);
    }
    return values[offset];
  }

  Dims dims;
  std::vector<T> values;
};

template <typename T>
struct Case {
  std::string name;
  Plan plan;
  std::vector<T> a, b, c;
  T alpha, beta;
  std::vector<T> expected;

  bool IsAnsweredBy(const std::vector<T>& out) const {
    return std::ranges::equal(out, expected,
                              [](T x, T y) { return x == y || (std::isnan(x) && std::isnan(y)); });
  }
};

// A term that is scaled by zero holds only NaN, and now and then so does one element that counts.
template <typename T>
Case<T> RandomCase(int seed) {
  std::mt19937 random(seed);
  const auto pick = [&](std::initializer_list<int64_t> from) {
    return from.begin()[random() % from.size()];
  };
  const int64_t m = pick({1, 1, 2, 5, 17, 40}), n = pick({1, 1, 3, 16, 33});
  const int64_t k = pick({0, 1, 2, 7, 50});
  const Transposes trans{pick({0, 1}) == 1, pick({0, 1}) == 1};
  WholeNumbers<T> a({pick({1, 2}), pick({1, 3}), trans.a ? k : m, trans.a ? m : k}, random);
  WholeNumbers<T> b({pick({1, 2}), pick({1, 3}), trans.b ? n : k, trans.b ? k : n}, random);
  Plan plan = PlanGemm(a.dims, b.dims, trans);
  const int64_t stack = plan.dims[1];
  WholeNumbers<T> c(seed % 4 == 0 ? plan.dims : Dims{pick({1, stack}), pick({1, m}), pick({1, n})},
                    random);
  plan.Add(c.dims);

  const T alpha = pick({1, 1, 0, -2}), beta = pick({0, 1, 3});
  if (alpha == 0) std::ranges::fill(a.values, NAN);
  if (beta == 0) std::ranges::fill(c.values, NAN);
  if (seed % 7 == 0 && k != 0) a.values[random() % a.values.size()] = NAN;

  std::vector<T> expected(plan.count);
  for (int64_t at = 0; at < plan.count; ++at) {
    const int64_t column = at % n, row = at / n % m;
    const int64_t inner = at / (m * n) % stack, outer = at / (m * n * stack);
    for (int64_t i = 0; i < k && alpha != 0; ++i) {
      expected[at] += alpha * a.At({outer, inner, trans.a ? i : row, trans.a ? row : i}) *
                      b.At({outer, inner, trans.b ? column : i, trans.b ? i : column});
    }
    if (beta != 0) expected[at] += beta * c.At({outer, inner, row, column});
  }
  return {fmt::format("seed {}: {} {} x {} + {} {}", seed, alpha, a.dims, b.dims, beta, c.dims),
          plan,
          a.values,
          b.values,
          c.values,
          alpha,
          beta,
          expected};
}

inline constexpr int kRandomCases = 400;

}  // namespace quantscope::gemm
