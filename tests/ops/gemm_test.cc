#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "ops/gemm/cpu.h"

namespace quantscope::gemm {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;
using Library = CpuBackend::Library;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInf = std::numeric_limits<float>::infinity();

// Small whole numbers, whose sums are exact in any order.
template <typename T>
std::vector<T> WholeNumbers(const Dims& dims, std::mt19937& random) {
  std::vector<T> values(CountOf(dims));
  for (T& value : values) value = static_cast<int>(random() % 9) - 4;
  return values;
}

// The element at `index`, where an axis that is missing or of size 1 ignores its coordinate.
template <typename T>
T At(const std::vector<T>& values, const Dims& dims, const std::array<int64_t, 4>& index) {
  int64_t offset = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    offset = offset * dims[i] + (dims[i] == 1 ? 0 : index[4 - dims.size() + i]);
  }
  return values[offset];
}

template <typename T>
void CheckRandomProducts(Library library) {
  std::mt19937 random(1);
  const auto pick = [&](std::initializer_list<int64_t> from) {
    return from.begin()[random() % from.size()];
  };
  CpuBackend backend(library);
  for (int round = 0; round < 250; ++round) {
    const int64_t m = pick({1, 1, 2, 5, 17, 40}), n = pick({1, 1, 3, 16, 33});
    const int64_t k = pick({0, 1, 2, 7, 50});
    const Transposes trans{pick({0, 1}) == 1, pick({0, 1}) == 1};
    const Dims a_dims{pick({1, 2}), pick({1, 3}), trans.a ? k : m, trans.a ? m : k};
    const Dims b_dims{pick({1, 2}), pick({1, 3}), trans.b ? n : k, trans.b ? k : n};
    Plan plan = PlanGemm(a_dims, b_dims, trans);
    const Dims c_dims{pick({1, plan.dims[1]}), pick({1, m}), pick({1, n})};
    plan.Add(c_dims);
    const T alpha = pick({1, 1, 0, -2}), beta = pick({0, 1, 3});
    const auto a = WholeNumbers<T>(a_dims, random), b = WholeNumbers<T>(b_dims, random);
    const auto c = WholeNumbers<T>(c_dims, random);

    std::vector<T> expected;
    for (int64_t at = 0; at < plan.count; ++at) {
      const int64_t column = at % n, row = at / n % m;
      const int64_t inner = at / (m * n) % plan.dims[1], outer = at / (m * n * plan.dims[1]);
      T sum = 0;
      for (int64_t i = 0; i < k; ++i) {
        sum += At(a, a_dims, {outer, inner, trans.a ? i : row, trans.a ? row : i}) *
               At(b, b_dims, {outer, inner, trans.b ? column : i, trans.b ? i : column});
      }
      expected.push_back(alpha * sum + beta * At(c, c_dims, {outer, inner, row, column}));
    }

    std::vector<T> out(plan.count, kNan);
    gemm::Run<T>(plan, {a.data(), b.data(), c.data(), out.data(), alpha, beta}, backend);
    ASSERT_EQ(out, expected) << fmt::format("round {}: {} x {} + {}", round, a_dims, b_dims,
                                            c_dims);
  }
}

class Gemm : public testing::TestWithParam<Library> {
 protected:
  void Compute(const Plan& plan, const Operands<float>& operands) {
    gemm::Run(plan, operands, backend_);
  }

  // mm, bmm, mv and ger, with every size `side`.
  static std::vector<Plan> EveryForm(int64_t side) {
    const Dims vector{side}, matrix{side, side}, stack{2, side, side};
    std::vector plans{PlanGemm(matrix, matrix),
                      PlanGemm(matrix, matrix, {.b = true}),
                      PlanGemm(stack, stack),
                      PlanGemv(matrix, vector),
                      PlanGemv(matrix, vector, /*trans_a=*/true),
                      PlanGer(vector, vector)};
    for (Plan& plan : plans) plan.Add(plan.dims);
    return plans;
  }

  static std::vector<float> Factor(int64_t side, float value) {
    return std::vector<float>(2 * side * side, value);
  }

  CpuBackend backend_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Libraries, Gemm,
                         testing::Values(Library::kFastest, Library::kMkl, Library::kOneDnn));

TEST_P(Gemm, MatchesNestedLoops) { CheckRandomProducts<float>(GetParam()); }

TEST(Float64Gemm, MatchesNestedLoops) { CheckRandomProducts<double>(Library::kFastest); }

TEST_P(Gemm, BetaZeroIgnoresWhatCAndTheOutputHold) {
  for (const int64_t side : {1, 16, 70}) {
    const auto a = Factor(side, 2), b = Factor(side, 3);
    for (const Plan& plan : EveryForm(side)) {
      for (const float poison : {kNan, kInf}) {
        std::vector<float> c(plan.count, poison), out = c;
        Compute(plan, {a.data(), b.data(), c.data(), out.data(), 0.5, 0});
        EXPECT_THAT(out, Each(3 * plan.product.k));
        Compute(plan, {a.data(), b.data(), c.data(), c.data(), 0.5, 0});
        EXPECT_EQ(c, out);
      }
    }
  }
}

TEST_P(Gemm, AlphaZeroDoesNotReadTheFactors) {
  for (const Plan& plan : EveryForm(16)) {
    std::vector<float> c(plan.count, 5), out(plan.count, kNan);
    Compute(plan, {nullptr, nullptr, c.data(), out.data(), 0, 2});
    EXPECT_THAT(out, Each(10));
  }
}

TEST_P(Gemm, AnEmptySumGivesBetaCOrZeros) {
  Plan plan = PlanGemm(Dims{2, 0}, Dims{0, 2});
  plan.Add(Dims{2});
  std::vector<float> c{1, 2}, out(4, 7);
  Compute(plan, {.out = out.data(), .alpha = kInf});
  EXPECT_THAT(out, Each(0));
  Compute(plan, {.c = c.data(), .out = out.data(), .beta = 3});
  EXPECT_THAT(out, ElementsAre(3, 6, 3, 6));
}

// Some BLAS routines skip a column whose multiplier is zero, which would hide these.
TEST_P(Gemm, RealNansPropagateEvenAgainstZeros) {
  for (const int64_t side : {1, 3, 16, 70}) {
    const auto nans = Factor(side, kNan), zeros = Factor(side, 0);
    for (const Plan& plan : EveryForm(side)) {
      for (Operands<float> operands : {Operands{nans.data(), zeros.data()},
                                       {zeros.data(), nans.data()},
                                       {zeros.data(), zeros.data(), nans.data()}}) {
        std::vector<float> out(plan.count);
        operands.out = out.data();
        Compute(plan, operands);
        EXPECT_THAT(out, Each(IsNan()));
      }
    }
  }
}

TEST_P(Gemm, AccumulatesInPlace) {
  const auto ones = Factor(16, 1);
  for (const Plan& plan : EveryForm(16)) {
    for (const float beta : {1, -2}) {
      std::vector<float> c(plan.count, 5);
      Compute(plan, {ones.data(), ones.data(), c.data(), c.data(), 1, beta});
      EXPECT_THAT(c, Each(plan.product.k + 5 * beta));
    }
  }
}

TEST_P(Gemm, RefusesAnOutputThatOverlapsAnInput) {
  Plan plan = PlanGemm(Dims{2, 2}, Dims{2, 2});
  plan.Add(Dims{2});
  std::vector<float> memory(8, 1), other(4, 1);
  float* const out = memory.data();
  EXPECT_THROW(Compute(plan, {out, other.data(), nullptr, out}), Error);
  EXPECT_THROW(Compute(plan, {other.data(), out + 3, nullptr, out}), Error);
  EXPECT_THROW(Compute(plan, {other.data(), other.data(), out, out}), Error);
  EXPECT_THAT(memory, Each(1));
  Compute(plan, {other.data(), out + 4, nullptr, out});
  EXPECT_THAT(memory, ElementsAre(2, 2, 2, 2, 1, 1, 1, 1));
}

TEST(GemmPlan, RefusesSizesThatBlasCannotTake) {
  EXPECT_THAT([] { PlanGemm(Dims{1, int64_t{1} << 31}, Dims{int64_t{1} << 31, 1}); },
              ThrowsMessage<Error>(HasSubstr("below 2^31")));
  EXPECT_THAT([] { PlanGer(Dims{int64_t{1} << 40}, Dims{int64_t{1} << 40}); },
              ThrowsMessage<Error>(HasSubstr("too large")));
}

}  // namespace
}  // namespace quantscope::gemm
