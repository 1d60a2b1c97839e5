#include <gmock/gmock.h>

#include <limits>
#include <vector>

#include "ops/gemm/cpu.h"
#include "tests/ops/gemm_cases.h"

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

template <typename T>
void CheckRandomProducts(Library library) {
  CpuBackend backend(library);
  for (int seed = 0; seed < kRandomCases; ++seed) {
    const Case<T> x = RandomCase<T>(seed);
    std::vector<T> out(x.plan.count, kNan);
    gemm::Run<T>(x.plan, {x.a.data(), x.b.data(), x.c.data(), out.data(), x.alpha, x.beta},
                 backend);
    ASSERT_TRUE(x.IsAnsweredBy(out)) << x.name;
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
