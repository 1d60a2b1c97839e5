// Pairs that the CPU and CUDA tests share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <random>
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

inline std::vector<Pair> RandomPairs(size_t count) {
  std::mt19937_64 random(count);
  std::uniform_real_distribution<double> uniform;
  std::vector<Pair> pairs(count);
  for (auto& [n, p] : pairs) {
    n = static_cast<int64_t>(random() >> (2 + random() % 62));
    p = random() % 2 ? uniform(random) : std::min(1.0, 20 * uniform(random) / (n + 1.0));
  }
  return pairs;
}

// Pairs as the two tensors that a kernel takes.
struct Columns {
  explicit Columns(const std::vector<Pair>& pairs) {
    for (const Pair& pair : pairs) {
      n.push_back(pair.n);
      p.push_back(pair.p);
    }
  }

  Problem AsProblem() const {
    const Dims dims{std::ssize(n)};
    return {{n.data(), ElementType::kInt64, Broadcast(dims, dims)},
            {p.data(), ElementType::kFloat64, Broadcast(dims, dims)},
            dims[0]};
  }

  std::vector<int64_t> n;
  std::vector<double> p;
};

// Random bits for the scalar rule.
inline auto WordsAt(Stream stream, uint64_t index) {
  return [=](int attempt) { return scalar::Philox(stream.seed, stream.position + index, attempt); };
}

// Its position soon carries into the counter's second word.
inline constexpr Stream kTestStream{.seed = 0x123456789, .position = (uint64_t{1} << 32) - 50};

// What every kernel must draw from kTestStream.
inline std::vector<int64_t> ScalarSamples(const std::vector<Pair>& pairs) {
  std::vector<int64_t> samples(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) {
    samples[i] = scalar::Sample(pairs[i].n, pairs[i].p, WordsAt(kTestStream, i));
  }
  return samples;
}

}  // namespace quantscope::binomial
