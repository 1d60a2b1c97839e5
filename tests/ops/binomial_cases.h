// Pairs that the CPU and CUDA tests share.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "ops/binomial/problem.h"
#include "ops/binomial/scalar.h"

namespace quantscope::binomial {

struct Pair {
  int64_t n;
  double p;
};

// Every combination of extreme and ordinary values.
inline std::vector<Pair> EdgePairs() {
  std::vector<Pair> pairs;
  for (const int64_t n :
       std::initializer_list<int64_t>{0, 1, 2, 19, 20, 21, 64, 65, 1000, (1 << 24) + 3, 16'000'000,
                                      (int64_t{1} << 53) + 1, kMaxTrials - 1, kMaxTrials}) {
    for (const double p :
         {0.0, std::numeric_limits<double>::denorm_min(), 1e-300, 2e-18, 3e-18, 3e-10, 0.0099, 0.01,
          0.1, 0.5, 0.5000000000000001, 0.9, 1 - 0x1p-24, 1 - 0x1p-53, 1.0}) {
      pairs.push_back({n, p});
    }
  }
  return pairs;
}

// Random bits for the scalar rule.
inline auto WordsAt(Stream stream, uint64_t index) {
  return [=](int attempt) { return scalar::Philox(stream.seed, stream.position + index, attempt); };
}

}  // namespace quantscope::binomial
