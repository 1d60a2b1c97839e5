#include "quant/choose.h"

#include <cfloat>
#include <cmath>
#include <map>

#include "tests/support/files.h"
#include "tests/support/values.h"

namespace quantscope {
namespace {

constexpr Method kMethods[] = {Method::kMinMax, Method::kL2, Method::kL1, Method::kKl,
                               Method::kPercentile};

double RoundTrip(double value, const QuantParams& params) {
  return params.Dequantize(params.Quantize(value));
}

double RawError(const Values& values, const QuantParams& params, int power) {
  double sum = 0;
  for (const float value : values) {
    const double error = std::abs(RoundTrip(value, params) - value);
    sum += power == 1 ? error : error * error;
  }
  return sum;
}

// Scales on a fine grid, each with the zero points that could be best, scored on the raw values.
double BruteForce(const Values& values, int bits, int power) {
  const auto [min, max] = std::ranges::minmax(values);
  const QuantParams covering = ParamsForRange(min, max, {bits});
  const int top = covering.max_level();
  double best = HUGE_VAL;
  for (int step = -5; step < 230; ++step) {
    const double scale = covering.scale * std::pow(1.01, -step);
    // What each level would cost as the lowest, as the highest, or as one in between.
    std::vector<std::array<double, 3>> sums((2 * top) + 3);  // Of 1, x and |x - level|^power.
    std::vector<double> squares(sums.size());
    for (const float value : values) {
      const double level = std::clamp<double>(std::nearbyint(value / scale), -top - 1, top + 1);
      const double error = std::abs(value - (level * scale));
      const auto i = static_cast<size_t>(level + top + 1);
      sums[i][0] += 1;
      sums[i][1] += value;
      sums[i][2] += power == 1 ? error : error * error;
      squares[i] += double{value} * value;
    }
    for (int zero_point = 0; zero_point <= top; ++zero_point) {
      double error = 0;
      for (int level = -top - 1; level <= top + 1; ++level) {
        const auto& [count, sum, inside] = sums[level + top + 1];
        const int kept = std::clamp(level, -zero_point, top - zero_point);
        const double edge = kept * scale;
        error += kept == level ? inside
                 : power == 1 ? std::abs(sum - (count * edge))
                              : squares[level + top + 1] - (2 * edge * sum) + (count * edge * edge);
      }
      best = std::min(best, error);
    }
  }
  return best;
}

Values AsBfloat16(Values values) {
  for (float& value : values)
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0xFFFFU);
  return values;
}

std::map<std::string, Values> Shapes(size_t count) {
  return {{"bfloat16", AsBfloat16(Draw(std::uniform_real_distribution<float>(-1, 3), count))},
          {"normal", Normals(count)},
          {"relu", Clamped(Normals(count), 0, kInf)},
          {"saturated", Clamped(Normals(count, 2), -1.7F, 2.3F)},
          {"lognormal", Draw(std::lognormal_distribution<float>(), count)},
          {"student", Draw(std::student_t_distribution<float>(3), count)},
          {"skewed", Draw(std::extreme_value_distribution<float>(), count)},
          {"band", Draw(std::uniform_real_distribution<float>(1000, 1001), count)}};
}

TEST(Choose, LeastErrorIsWithinOnePercentOfBruteForce) {
  for (const auto& [name, values] : Shapes(6000)) {
    for (const int bits : {8, 4}) {
      for (const auto& [method, power] : {std::pair(Method::kL1, 1), {Method::kL2, 2}}) {
        const QuantParams params = Choose(HistogramOf(values), {method, {bits}});
        EXPECT_LE(RawError(values, params, power), 1.01 * BruteForce(values, bits, power))
            << name << " l" << power << " at " << bits;
      }
    }
  }
}

TEST(Choose, LeastErrorFindsTheLatticeOfWholeNumbers) {
  const Values values = Draw(std::uniform_int_distribution(-20, 79), 5000);
  EXPECT_LT(RawError(values, Choose(HistogramOf(values)), 2), 1e-6);
}

TEST(Choose, DistortionMatchesTheRawValues) {
  const Values values = Normals(100000);
  const QuantParams params{0.02F, 100};
  const Distortion distortion = MeasureDistortion(HistogramOf(values), params);
  const double error = RawError(values, params, 2) / 100000;
  EXPECT_NEAR(distortion.mean_squared_error, error, 0.005 * error);
  EXPECT_NEAR(distortion.mean_square, 1, 0.02);
  const auto clipped = std::ranges::count_if(values, [](float x) { return x < -2.01 || x > 3.11; });
  EXPECT_NEAR(distortion.clipped_share, clipped / 1e5, 2e-4);
}

TEST(Choose, MinMaxAlwaysHoldsZeroAndHasNoScaleFloor) {
  EXPECT_EQ(Choose(HistogramOf({1, 3}), {Method::kMinMax}), (QuantParams{3.0F / 255, 0}));
  EXPECT_FLOAT_EQ(Choose(HistogramOf({0, 0.001F}), {Method::kMinMax}).scale, 0.001F / 255);
  EXPECT_EQ(ParamsForRange(-1, 3, {.bits = 4}), (QuantParams{4.0F / 15, 4, 4}));
  EXPECT_EQ(ParamsForRange(-2, 1, {.symmetric = true}), (QuantParams{2.0F / 128, 128}));
  EXPECT_EQ(ParamsForRange(0, 1, {.symmetric = true}), (QuantParams{1.0F / 255, 0}));
  EXPECT_EQ(ParamsForRange(-1, 2, {.power_of_two = true}), (QuantParams{1.0F / 64, 64}));
}

TEST(Choose, DegenerateRanges) {
  for (const Method method : kMethods) {
    for (const Values& values : {Values{}, {0, 0}, {kNan}, {kInf, -kInf}}) {
      EXPECT_EQ(Choose(HistogramOf(values), {method}), (QuantParams{0.1F, 0}));
    }
    for (const float constant : {100.0F, -2.0F}) {
      const QuantParams params = Choose(HistogramOf(Values(9, constant)), {method});
      EXPECT_FLOAT_EQ(RoundTrip(constant, params), constant);
      EXPECT_EQ(RoundTrip(0, params), 0);
    }
    EXPECT_EQ(Choose(HistogramOf({1, kNan, 3, -kInf}), {method}),
              Choose(HistogramOf({1, 3}), {method}));
  }
}

TEST(Choose, EveryResultIsUsableAndOfTheAskedForm) {
  std::vector<Values> inputs = {{-3e38F, 3e38F},   {-FLT_MAX, FLT_MAX}, {FLT_TRUE_MIN, 0},
                                {-1e-40F, 1e-42F}, {1e-30F, 1, 1e30F},  {-5, -4}};
  std::mt19937 random(5);
  for (int i = 0; i < 12; ++i) {
    Values& values = inputs.emplace_back(2 + (random() % 40));
    for (float& value : values) value = std::bit_cast<float>(static_cast<uint32_t>(random()));
  }
  for (const Values& values : inputs) {
    const Histogram histogram = HistogramOf(values);
    for (const Method method : kMethods) {
      for (const Grid grid : {Grid{2}, Grid{8}, Grid{12}, Grid{8, true}, Grid{5, false, true}}) {
        const QuantParams params = Choose(histogram, {method, grid});
        ASSERT_TRUE(params.scale > 0 && std::isfinite(params.scale) &&
                    std::isfinite(1 / params.scale));
        ASSERT_TRUE(params.zero_point >= 0 && params.zero_point < 1 << grid.bits);
        int exponent = 0;
        ASSERT_TRUE(!grid.power_of_two || std::frexp(params.scale, &exponent) == 0.5F);
        ASSERT_TRUE(!grid.symmetric || params.zero_point % 128 == 0 || params.zero_point == 255);
      }
    }
  }
}

TEST(Choose, SixteenBitsDoNoWorseThanMinMax) {
  const Values values = Normals(20000);
  const auto error = [&](Method method) {
    return RawError(values, Choose(HistogramOf(values), {method, {16}}), 2);
  };
  EXPECT_LT(error(Method::kL2), 1.03 * error(Method::kMinMax));
}

TEST(Choose, KlCoversTheBulkAndDropsAnOutlier) {
  Values values = Clamped(Normals(200000), 0, kInf);
  EXPECT_GT(Choose(HistogramOf(values), {Method::kKl}).max(), 3);
  values.push_back(1e30F);
  const double top = Choose(HistogramOf(values), {Method::kKl}).max();
  EXPECT_TRUE(top > 3 && top < 6) << top;
}

TEST(Choose, PercentileCoversItsShare) {
  for (const auto& [name, values] : Shapes(100000)) {
    if (name == "bfloat16" || name == "saturated" || name == "band") continue;
    const QuantParams params = Choose(HistogramOf(values), {Method::kPercentile, {16}, 99});
    const auto outside = std::ranges::count_if(
        values, [&](float value) { return value < params.min() || value > params.max(); });
    EXPECT_NEAR(outside, 1000, 15) << name;
  }
}

TEST(Choose, BadOptionsSayWhatIsAllowed) {
  EXPECT_ERROR(ParseMethod("mse"), "min_max, l2, l1, kl, percentile");
  EXPECT_ERROR(Choose({}, {.grid = {17}}), "2 to 16");
  EXPECT_ERROR(Choose({}, {.percentile = 0.99}), "above 50");
  EXPECT_EQ(ParseMethod("L2_MIN_QUANTIZATION_APPROX"), Method::kL2);
  EXPECT_EQ(ParseMethod("KL"), Method::kKl);
}

}  // namespace
}  // namespace quantscope
