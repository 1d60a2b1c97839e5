#include <gmock/gmock.h>
#include <hwy/targets.h>
#include <omp.h>

#include <array>
#include <cmath>
#include <vector>

#include "ops/binomial/cpu.h"
#include "tests/ops/binomial_cases.h"
#include "tests/ops/chi_square.h"

namespace quantscope::binomial {
namespace {

using testing::Each;

constexpr uint64_t kOnes = ~uint64_t{0};

std::vector<int64_t> Draw(const Problem& problem, const Generator& generator) {
  std::vector<int64_t> samples(problem.count, -1);
  Sample(problem, generator, samples.data());
  return samples;
}

std::vector<int64_t> Draw(Pair pair, int64_t count,
                          const Generator& generator = PhiloxGenerator(kTestStream)) {
  return Draw({{&pair.n, ElementType::kInt64}, {&pair.p, ElementType::kFloat64}, count}, generator);
}

std::vector<int64_t> DrawEach(const std::vector<Pair>& pairs,
                              const Generator& generator = PhiloxGenerator(kTestStream)) {
  return Draw(Columns(pairs).AsProblem(), generator);
}

Generator Always(uint64_t first_word, uint64_t second_word) {
  return [=](std::span<const uint64_t> indices, int, uint64_t* first, uint64_t* second) {
    std::fill_n(first, indices.size(), first_word);
    std::fill_n(second, indices.size(), second_word);
  };
}

// Runs each test on every SIMD target that is compiled in and that this processor has.
class EveryTarget : public testing::TestWithParam<int64_t> {
  void SetUp() override {
    if (!(hwy::SupportedTargets() & GetParam())) GTEST_SKIP();
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Binomial, EveryTarget,
                         testing::Values(HWY_AVX3, HWY_AVX2, HWY_SSE4, HWY_STATIC_TARGET),
                         [](const auto& info) { return hwy::TargetName(info.param); });

TEST_P(EveryTarget, OnePairMatchesTheScalarRule) {
  for (const Pair pair : EdgePairs()) {
    EXPECT_EQ(Draw(pair, 203), ScalarSamples(std::vector(203, pair))) << pair.n << " " << pair.p;
  }
}

TEST_P(EveryTarget, ManyPairsMatchTheScalarRuleAtAnyThreadCount) {
  const int threads_before = omp_get_max_threads();
  for (const size_t count : {0, 1, 2, 7, 8, 9, 1023, 1024, 1025, 50'001}) {
    const auto pairs = RandomPairs(count);
    const auto expected = ScalarSamples(pairs);
    for (const int threads : {1, 3}) {
      omp_set_num_threads(threads);
      EXPECT_EQ(DrawEach(pairs), expected) << count << " samples, " << threads << " threads";
    }
  }
  omp_set_num_threads(threads_before);
}

TEST_P(EveryTarget, NoScriptedWordsLeaveTheRange) {
  const std::array<uint64_t, 7> words{
      0, 1 << 12, kOnes / 100, kOnes / 2, kOnes / 2 + 1, kOnes, kOnes - (1 << 12)};
  const auto pairs = EdgePairs();
  for (const uint64_t first : words) {
    for (const uint64_t second : words) {
      const auto samples = DrawEach(pairs, Always(first, second));
      for (size_t i = 0; i < pairs.size(); ++i) {
        const auto [n, p] = pairs[i];
        ASSERT_GE(samples[i], p == 1 ? n : 0) << n << " " << p;
        ASSERT_LE(samples[i], p == 0 ? 0 : n) << n << " " << p;
        ASSERT_EQ(samples[i],
                  scalar::Sample(n, p, [&](int) { return scalar::Words{first, second}; }));
      }
    }
  }
}

TEST_P(EveryTarget, OneTrialGivesZeroOrOneOnTheExtremeWords) {
  EXPECT_THAT(Draw({1, 0.9}, 9, Always(0, 0)), Each(1));
  EXPECT_THAT(Draw({1, 0.9}, 9, Always(kOnes, kOnes)), Each(0));
  EXPECT_THAT(Draw({1, 0.1}, 9, Always(0, 0)), Each(0));
  EXPECT_THAT(Draw({1, 0.1}, 9, Always(kOnes, kOnes)), Each(1));
}

TEST_P(EveryTarget, AGeneratorThatIsAlwaysRejectedEndsAtTheMode) {
  int attempts = 0;
  const auto samples = Draw({100, 0.3}, 9, [&](auto indices, int attempt, auto... words) {
    attempts = attempt + 1;
    Always(0, 0)(indices, attempt, words...);
  });
  EXPECT_THAT(samples, Each(30));
  EXPECT_EQ(attempts, scalar::kMaxAttempts);
}

// The grid straddles n min(p, 1 - p) = 10, p = 1/2, and the n that float32 and float64 can hold.
TEST(Binomial, FollowsTheExactDistribution) {
  std::vector<Pair> grid{{1, 0.1},
                         {1, 0.9},
                         {2, 0.5},
                         {7, 0.3},
                         {19, 0.5},
                         {20, 0.4999},
                         {20, 0.5},
                         {20, 0.5001},
                         {21, 0.4999},
                         {21, 0.5001},
                         {100, 0.3},
                         {1000, 0.999},
                         {12'345, 0.5},
                         {1'000'000, 0.4},
                         {(1 << 24) + 3, 0.7},
                         {16'000'000, 3e-10},
                         {kMaxTrials, 1e-12},
                         {kMaxTrials - 1, 1 - 0x1p-53}};
  for (const int64_t n : std::initializer_list<int64_t>{25, 1000, (1 << 24) + 3,
                                                        (int64_t{1} << 53) + 1, kMaxTrials}) {
    for (const double mean : {0.5, 9.999, 10.001, 12.0}) {
      grid.push_back({n, mean / n});
      if (1 - mean / n < 1) grid.push_back({n, 1 - mean / n});
    }
  }
  Stream stream;
  for (const auto [n, p] : grid) {
    ++stream.seed;
    const auto samples = Draw({n, p}, 1'000'000, PhiloxGenerator(stream));
    EXPECT_LT(ChiSquareScore(samples, n, p), kRejected) << n << " " << p;
  }
}

// Too wide to tabulate, but normal to 1e-9. A sampler that works in doubles has no low bits here.
TEST(Binomial, TheLargestNIsNormalAndFillsItsLowBits) {
  constexpr int kCount = 1'000'000;
  std::array<double, 64> by_quantile{}, by_low_bits{};
  for (const int64_t sample : Draw({kMaxTrials, 0.25}, kCount)) {
    const int64_t deviation = sample - kMaxTrials / 4;
    const double z = deviation / std::sqrt(kMaxTrials * 0.25 * 0.75);
    ++by_quantile.at(static_cast<size_t>(32 * std::erfc(z / std::sqrt(2))));
    ++by_low_bits.at(sample % 64);
  }
  const auto even = testing::DoubleNear(kCount / 64.0, kRejected * std::sqrt(kCount / 64.0));
  EXPECT_THAT(by_quantile, Each(even));
  EXPECT_THAT(by_low_bits, Each(even));
}

}  // namespace
}  // namespace quantscope::binomial
