#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "tests/ops/binomial_cases.h"
#include "tests/ops/chi_square.h"

namespace quantscope::binomial::scalar {
namespace {

constexpr uint64_t kOnes = ~uint64_t{0};

// The known answers published with Random123.
TEST(Philox, MatchesThePublishedVectors) {
  const auto philox = [](uint64_t key, uint64_t low, uint64_t high) {
    const Words words = Philox(key, low, high);
    return std::pair(words.first, words.second);
  };
  using Answer = std::pair<uint64_t, uint64_t>;
  EXPECT_EQ(philox(0, 0, 0), Answer(0xe169c58d'6627e8d5, 0x9b00dbd8'bc57ac4c));
  EXPECT_EQ(philox(kOnes, kOnes, kOnes), Answer(0x41c83b0e'408f276d, 0x6d5451fd'a20bc7c6));
  EXPECT_EQ(philox(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e),
            Answer(0x94fdcceb'd16cfe09, 0x24126ea1'5001e420));
}

TEST(Uniform, IsNeverZeroOrOne) {
  EXPECT_EQ(Uniform(0), 0x1p-53);
  EXPECT_EQ(Uniform(kOnes), 1 - 0x1p-53);
}

TEST(Math, MatchesLibm) {
  for (uint64_t i = 0; i < 20'000; ++i) {
    const double u = Uniform(Philox(1, i, 0).first);
    const double wide = std::ldexp(u, static_cast<int>(i % 400) - 200);
    const double small = std::ldexp(u - 0.5, -static_cast<int>(i % 200));
    ASSERT_NEAR(Log(wide) / std::log(wide), 1, 1e-15) << wide;
    ASSERT_NEAR(Log1p(small) / std::log1p(small), 1, 1e-15) << small;
    ASSERT_NEAR(Exp(-16 * u) / std::exp(-16 * u), 1, 2e-15) << u;
  }
  for (int k = 0; k < 100; ++k) {
    const long double stirling =
        (k + 0.5L) * std::log(k + 1.0L) - (k + 1) + std::log(2 * M_PIl) / 2;
    EXPECT_NEAR(StirlingRest(k), std::lgamma(k + 1.0L) - stirling, 1e-15) << k;
  }
}

TEST(Btrs, LogRatioMatchesTheSumOfItsSteps) {
  for (const auto [n, p] : {Pair{20, 0.5},
                            {1000, 0.01},
                            {1'000'000, 0.3},
                            {kMaxTrials, 3e-18},
                            {kMaxTrials, 1e-13},
                            {kMaxTrials, 0.5}}) {
    const Btrs btrs(Trials(n, p));
    for (const int direction : {-1, 1}) {
      long double exact = 0;
      auto k = static_cast<int64_t>(btrs.mode);
      for (int d = 0; std::abs(d) < 3000 && k >= 0 && k <= n; d += direction, k += direction) {
        ASSERT_NEAR(btrs.LogRatio(d), exact, 1e-11 * (1 - exact)) << n << " " << p << " " << d;
        const int64_t lower = direction > 0 ? k : k - 1;
        exact += direction * std::log((n - lower) / (lower + 1.0L) * p / (1.0L - p));
      }
    }
  }
}

// Here the normal density is exact to 1e-8.
TEST(Btrs, LogRatioHoldsAcrossTheWidestDistribution) {
  const Btrs btrs(Trials(kMaxTrials, 0.3));
  for (int step = -16; step <= 16; ++step) {
    const double z = 0.37 * step;
    EXPECT_NEAR(btrs.LogRatio(std::floor(z * btrs.spq)), -z * z / 2, 1e-5) << z;
  }
}

TEST(Btrs, ChecksTheRangeBeforeTheQuickAccept) {
  Btrs btrs(Trials(20, 0.5));
  const Words quick{.first = kOnes / 2, .second = 0};
  ASSERT_TRUE(btrs.Try(quick).accepted);
  for (const double shift : {-11.0, 11.0, 1e30}) {
    btrs.c = 0.5 + shift;  // The candidate becomes -1, n + 1, or more than an integer holds.
    EXPECT_FALSE(btrs.Try(quick).accepted) << shift;
    EXPECT_EQ(btrs.Try(quick).sample, 10U);
  }
}

template <typename Sampler>
double ScoreWith(Pair pair, const std::function<void(Sampler&)>& perturb) {
  Sampler sampler(Trials(pair.n, pair.p));
  perturb(sampler);
  std::vector<int64_t> samples(200'000);
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = Draw(sampler, WordsAt({}, i));
  return ChiSquareScore(samples, pair.n, pair.p);
}

TEST(ChiSquare, RejectsBtrsWithAPerturbedConstant) {
  const auto score = std::bind_front(ScoreWith<Btrs>, Pair{100, 0.3});
  EXPECT_LT(score([](Btrs&) {}), kRejected);
  EXPECT_GT(score([](Btrs& btrs) { btrs.a *= 0.5; }), kRejected);
  EXPECT_GT(score([](Btrs& btrs) { btrs.b *= 1.2; }), kRejected);
  EXPECT_GT(score([](Btrs& btrs) { btrs.c -= 2; }), kRejected);
  EXPECT_GT(score([](Btrs& btrs) { btrs.alpha *= 0.8; }), kRejected);
  EXPECT_GT(score([](Btrs& btrs) { btrs.v_r = 0.92; }), kRejected);
  EXPECT_GT(score([](Btrs& btrs) { btrs.slope += 0.01; }), kRejected);
}

TEST(ChiSquare, RejectsInversionWithAPerturbedConstant) {
  const auto score = std::bind_front(ScoreWith<Inversion>, Pair{20, 0.2});
  EXPECT_LT(score([](Inversion&) {}), kRejected);
  EXPECT_GT(score([](Inversion& inversion) { inversion.odds *= 1.01; }), kRejected);
  EXPECT_GT(score([](Inversion& inversion) { inversion.chance_of_none *= 1.01; }), kRejected);
}

}  // namespace
}  // namespace quantscope::binomial::scalar
