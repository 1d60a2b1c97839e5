#include "quant/histogram.h"

// Before Highway, so that it lists the targets that the kernel has.
#include "quant/simd_targets.h"

#include <hwy/targets.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <map>

#include "quant/json_format.h"
#include "quant/level_counter.h"
#include "quant/linear_bins.h"
#include "quant/range.h"
#include "quant/tensor_view.h"
#include "tests/support/files.h"
#include "tests/support/values.h"

namespace quantscope {
namespace {

// The state by its definition, from sorted magnitudes and with none of the histogram's code.
Histogram::State ExpectedState(const std::vector<double>& values) {
  Histogram::State state;
  std::array<std::map<uint32_t, uint64_t>, 2> magnitudes;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? state.nans : state.infinities);
      continue;
    }
    state.min = std::min(state.min, value);
    state.max = std::max(state.max, value);
    const auto magnitude = static_cast<float>(std::min<double>(std::abs(value), FLT_MAX));
    ++(magnitude == 0 ? state.zeros : magnitudes[value < 0][std::bit_cast<uint32_t>(magnitude)]);
  }
  for (const Sign sign : kSigns) {
    if (magnitudes[sign].empty()) continue;
    const uint32_t low = magnitudes[sign].begin()->first;
    const uint32_t high = magnitudes[sign].rbegin()->first;
    uint32_t width = 1;
    while ((high / width) - (low / width) >= 8192) width *= 2;
    state.sides[sign] = {{low, high}, std::vector<uint64_t>((high / width) - (low / width) + 1)};
    for (const auto& [bits, count] : magnitudes[sign]) {
      state.sides[sign].counts[(bits / width) - (low / width)] += count;
    }
  }
  return state;
}

// Stretches of noise, zeros, saturation, ramps, specials and arbitrary bit patterns.
Values Mixture(std::mt19937& random) {
  Values values;
  for (size_t stretches = 1 + (random() % 4); stretches > 0; --stretches) {
    const size_t size = random() % (random() % 3 == 0 ? 20000 : 600);
    const float scale = std::ldexp(1.0F, static_cast<int>(random() % 20) - 10);
    const unsigned kind = random() % 7;
    for (float value : Normals(size, scale, random())) {
      constexpr float kSpecials[] = {kNan, -kNan, kInf, -kInf, -0.0F, FLT_MAX, FLT_TRUE_MIN};
      if (kind == 1) value = std::max(value, 0.0F);
      if (kind == 2) value = std::clamp(value, -scale / 2, scale / 3);
      if (kind == 3) value = scale * static_cast<float>(values.size() + 1000);
      if (kind == 4 && random() % 50 == 0) value = kSpecials[random() % std::size(kSpecials)];
      if (kind == 5) value = std::bit_cast<float>(static_cast<uint32_t>(random()));
      if (kind == 6 && random() % 8 != 0) value = -scale;
      values.push_back(value);
    }
  }
  return values;
}

class OnEachTarget : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  template <typename T>
  static void ExpectCounts(const std::vector<T>& values, ElementType type,
                           const std::vector<double>& as_doubles) {
    Histogram histogram;
    histogram.Add(values.data(), values.size(), type);
    EXPECT_TRUE(histogram.state() == ExpectedState(as_doubles)) << static_cast<int>(type);
  }

  template <typename Integer>
  static void ExpectCountsIntegers(ElementType type) {
    std::mt19937_64 random(3);
    std::vector<Integer> values(4101);
    for (Integer& value : values) value = static_cast<Integer>(random());
    ExpectCounts(values, type, {values.begin(), values.end()});
  }
};

INSTANTIATE_TEST_SUITE_P(Simd, OnEachTarget, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(OnEachTarget, StateFollowsTheDefinitionHoweverValuesArrive) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 60; ++trial) {
    Values values = Mixture(random);
    const Histogram::State expected = ExpectedState({values.begin(), values.end()});
    ASSERT_TRUE(HistogramOf(values).state() == expected) << trial;

    if (trial % 2 == 0) std::ranges::shuffle(values, random);
    std::array<Histogram, 3> shards;
    shards[trial % 3].UseNarrowCounters();
    Histogram range;
    for (size_t done = 0; done < values.size();) {
      const size_t size = std::min<size_t>(values.size() - done, random() % (2 << random() % 13));
      shards[random() % 3].Add(std::span(values).subspan(done, size));
      if (random() % 16 == 0) shards[random() % 3].Compact();
      AddToRange(values.data() + done, size, ElementType::kFloat32, range);
      done += size;
    }
    shards[0].Merge(shards[2]);
    shards[1].Merge(shards[0]);
    ASSERT_TRUE(shards[1].state() == expected) << trial;
    ASSERT_TRUE(range == KeepRange(shards[1])) << trial;
    ASSERT_LE(shards[1].MemoryBytes(), 256 * 1024);
  }
}

TEST_P(OnEachTarget, NarrowCountersCarryOver) {
  Values values(1 << 20);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 11) - 4.5F;
  Histogram narrow;
  narrow.UseNarrowCounters();
  narrow.Add(values);
  EXPECT_TRUE(narrow.state() == ExpectedState({values.begin(), values.end()}));
}

TEST_P(OnEachTarget, LevelsAreCountedExactly) {
  std::mt19937 random(2);
  LevelCounter counter;
  for (const size_t size : {0, 63, 8192, 8255, 70'001}) {
    std::vector<uint8_t> levels(size);
    LevelCounts expected{};
    for (uint8_t& level : levels)
      ++expected[level = random() % 3 == 0 ? random() : 255 * (random() % 2)];
    counter.Add(levels);
    EXPECT_EQ(counter.Take(), expected) << size;
    EXPECT_EQ(Quantized(Dequantized(expected, {0.1F, 7}), {0.1F, 7}), expected) << size;
  }
}

TEST_P(OnEachTarget, EveryLengthAroundTheVectorAndBlockSizes) {
  const Values values = Normals(600);
  for (size_t size = 0; size < 560; ++size) {
    const Values part(values.begin() + 1, values.begin() + 1 + size);
    ASSERT_TRUE(HistogramOf(part).state() == ExpectedState({part.begin(), part.end()})) << size;
  }
}

TEST_P(OnEachTarget, EverySixteenBitFloat) {
  std::vector<uint16_t> patterns;
  std::vector<double> halves;
  std::vector<double> brain_floats;
  for (uint32_t bits = 0; bits < 65536; ++bits) {
    patterns.push_back(bits);
    brain_floats.push_back(std::bit_cast<float>(bits << 16));
    const int exponent = static_cast<int>(bits >> 10) & 31;
    const int mantissa = static_cast<int>(bits) & 1023;
    double magnitude = std::ldexp(mantissa + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    if (exponent == 31) magnitude = mantissa == 0 ? kInf : kNan;
    halves.push_back(bits >> 15 != 0 ? -magnitude : magnitude);
  }
  ExpectCounts(patterns, ElementType::kFloat16, halves);
  ExpectCounts(patterns, ElementType::kBFloat16, brain_floats);
}

TEST_P(OnEachTarget, WideTypesKeepTheirExactRange) {
  const std::vector<double> doubles = {0.1, kNan, -1e300, 1e-300, -kInf, 3.0000000001, -0.0};
  ExpectCounts(doubles, ElementType::kFloat64, doubles);
  ExpectCountsIntegers<int8_t>(ElementType::kInt8);
  ExpectCountsIntegers<int16_t>(ElementType::kInt16);
  ExpectCountsIntegers<int32_t>(ElementType::kInt32);
  ExpectCountsIntegers<int64_t>(ElementType::kInt64);
  ExpectCountsIntegers<uint8_t>(ElementType::kUInt8);
  ExpectCountsIntegers<uint16_t>(ElementType::kUInt16);
  ExpectCountsIntegers<uint32_t>(ElementType::kUInt32);
  ExpectCountsIntegers<uint64_t>(ElementType::kUInt64);
}

TEST(Histogram, NonFiniteValuesAreCountedApart) {
  for (const Values& values : {Values{0, 1, kInf}, {kNan, 0, 1}, {0, kNan, 1}, {0, 1, kNan}}) {
    const Histogram histogram = HistogramOf(values);
    EXPECT_EQ(histogram.min(), 0);
    EXPECT_EQ(histogram.max(), 1);
    EXPECT_EQ(histogram.count(), 2);
    EXPECT_EQ(histogram.nan_count() + histogram.inf_count(), 1);
  }
}

TEST(Histogram, RangeGrowsFromAnyStart) {
  Histogram tiny = HistogramOf({0, 1e-6F});
  tiny.Add(Values{0, 1});
  EXPECT_EQ(tiny.count(), 4);
  tiny.Add(Values{});
  tiny.Add(Values{50, 100});
  EXPECT_EQ(tiny.max(), 100);

  Histogram zeros = HistogramOf(Values(100));
  zeros.Add(Values(100));
  zeros.Add(Values{1, 2});
  EXPECT_EQ(zeros.count(), 202);
  EXPECT_EQ(zeros.min(), 0);
}

TEST(Histogram, CountsPastFloatAndThirtyTwoBits) {
  const Values equal((1 << 24) + 10, 1.5F);
  Histogram histogram = HistogramOf(equal);
  EXPECT_EQ(histogram.count(), equal.size());
  for (int i = 0; i < 9; ++i) histogram.Merge(histogram);
  histogram.Add(equal);
  EXPECT_EQ(histogram.state().sides[kPositive].counts, std::vector<uint64_t>{513 * equal.size()});
}

TEST(Histogram, OrderNeverChangesTheBytes) {
  const std::vector<Values> batches = {
      Normals(9000, 1), Normals(9000, 3), Normals(9000, 10), {0.0F}, {-0.0F}};
  Histogram forward;
  Histogram reversed;
  Values joined;
  for (size_t i = 0; i < batches.size(); ++i) {
    forward.Add(batches[i]);
    reversed.Add(batches[batches.size() - 1 - i]);
    joined.insert(joined.end(), batches[i].begin(), batches[i].end());
  }
  EXPECT_EQ(FormatHistogram(forward), FormatHistogram(reversed));
  EXPECT_EQ(FormatHistogram(forward), FormatHistogram(HistogramOf(joined)));
  EXPECT_EQ(FormatHistogram(HistogramOf({0.0F, -0.0F})),
            FormatHistogram(HistogramOf({-0.0F, 0.0F})));
}

TEST(Histogram, ResolvesBulkBesideAnOutlierAndANarrowBand) {
  Values normals = Normals(1000000);
  Histogram histogram = HistogramOf(normals);
  histogram.Add(Values{1e30F});
  std::ranges::nth_element(normals, normals.begin() + 999000);
  EXPECT_NEAR(histogram.Quantile(0.999), normals[999000], 0.002 * normals[999000]);

  Values band = Draw(std::uniform_real_distribution<float>(1000, 1001), 10000);
  std::ranges::sort(band);
  for (const double q : {0.01, 0.3, 0.9}) {
    EXPECT_NEAR(HistogramOf(band).Quantile(q), band[std::lround(q * 10000)], 0.001);
  }
}

TEST(Histogram, QuantilesAtTheEdges) {
  const Histogram histogram = HistogramOf({-2, 0, 0, 0, 5});
  EXPECT_EQ(histogram.Quantile(0), -2);
  EXPECT_EQ(histogram.Quantile(0.5), 0);
  EXPECT_EQ(histogram.Quantile(1), 5);
  EXPECT_EQ(HistogramOf({1, 2, 3}).Quantile(0.5), 2);
  EXPECT_EQ(HistogramOf({-1, -2, -3}).Quantile(0.9), -1);
  EXPECT_TRUE(std::isnan(Histogram().Quantile(0.5)));
  EXPECT_ERROR(histogram.Quantile(99), "between 0 and 1");
}

TEST(Histogram, CdfFollowsTheRawValues) {
  const Values values = Clamped(Normals(100000), -1, 2);
  const Histogram histogram = HistogramOf(values);
  for (const float x : {-kInf, -1.5F, -1.0F, -0.3F, 0.0F, 0.7F, 1.999F, 2.0F, kInf}) {
    const auto expected = std::ranges::count_if(values, [&](float value) { return value <= x; });
    EXPECT_NEAR(histogram.Cdf(x), expected / 1e5, 2e-4) << x;
  }
  EXPECT_EQ(HistogramOf({-1, 0, 0, 3}).Cdf(0), 0.75);
  EXPECT_TRUE(std::isnan(Histogram().Cdf(0)));
}

TEST(Histogram, AtRestItTakesMemoryInStepWithItsFile) {
  const Histogram real = ParseHistogram(FormatHistogram(HistogramOf(Normals(1 << 20))));
  EXPECT_LT(real.MemoryBytes(), FormatHistogram(real).size());
  const Histogram coarse = FromLinearBins({-1, 1, std::vector<uint64_t>(16, 100000)});
  EXPECT_LT(coarse.MemoryBytes(), 1024);
  EXPECT_NEAR(coarse.Quantile(0.75), 0.5, 0.001);
}

TEST(Histogram, AFewValuesTakeLittleMemory) {
  EXPECT_LT(HistogramOf({-1, 1e-9F, 7}).MemoryBytes(), 1024);
}

TEST(TensorView, AnyStridesAndChannels) {
  const Values values = Normals(7 * 5 * 3000);
  const TensorView whole = TensorView::Contiguous(values.data(), ElementType::kFloat32,
                                                  std::vector<int64_t>{7, 5, 3000});
  Histogram reversed;
  AddTensor({&values.back(), ElementType::kFloat32, {{35, -4}, {3000, -140}}}, reversed);
  EXPECT_TRUE(reversed == HistogramOf(values));

  for (const auto& [axis, size, run] : {std::array{0, 7, 15000}, {1, 5, 3000}, {-1, 3000, 1}}) {
    std::vector<Histogram> channels;
    AddChannels(whole, axis, channels);
    ASSERT_EQ(channels.size(), size);
    Values third;
    for (size_t i = 0; i < values.size(); ++i) {
      if (i / run % size == 2) third.push_back(values[i]);
    }
    EXPECT_TRUE(channels[2] == HistogramOf(third)) << axis;
  }
  std::vector<Histogram> interleaved;  // Long enough for several runs.
  AddChannels({values.data(), ElementType::kFloat32, {{35000, 12}, {3, 4}}}, 1, interleaved);
  Values middle;
  for (size_t i = 1; i < values.size(); i += 3) middle.push_back(values[i]);
  EXPECT_TRUE(interleaved[1] == HistogramOf(middle));

  std::vector<Histogram> four(4);
  EXPECT_ERROR(AddChannels(whole, 1, four), "5 channels, and had 4");
  EXPECT_ERROR(AddChannels(whole, 3, four), "no axis 3");
}

}  // namespace
}  // namespace quantscope
