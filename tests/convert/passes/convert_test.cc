// The whole conversion, for a runtime that is neither Caffe2 nor ONNX.

#include <gmock/gmock.h>

#include "convert/passes/compare.h"
#include "tests/convert/passes/toy_net.h"

namespace quantscope::convert {
namespace {

class ToyConversion : public testing::Test {
 protected:
  static constexpr int64_t kWidth = 96;

  ToyConversion() {
    ValueId y = net_.x;
    for (int layer = 0; layer < 5; ++layer) y = net_.Relu(net_.FC(y, kWidth, kWidth));
    net_.graph.outputs = {net_.FC(y, kWidth, kWidth)};
  }

  Conversion Convert(const Int8Options& options = {}) {
    Evidence evidence;
    net_.Gather({net_.Sample(), net_.Sample(), net_.Sample()}, evidence);
    return ConvertToInt8(net_, evidence, options);
  }

  double FreshDecibels(const Conversion& conversion) {
    const Batch fresh = net_.Sample();
    const std::vector<Outputs> expected{net_.stored()->Load()->Run(fresh)};
    const std::vector<Outputs> actual{conversion.net->Load()->Run(fresh)};
    const auto exact = AsArray(expected[0][0]);
    return 10 * std::log10(exact.square().sum() / (AsArray(actual[0][0]) - exact).square().sum());
  }

  static auto Int8Layers(const Conversion& conversion) {
    return std::ranges::count_if(conversion.summary.layers, [](const LayerSummary& layer) {
      return layer.int8 && layer.reason.ends_with("row");
    });
  }

  ToyNet net_{{128, kWidth}};
};

TEST_F(ToyConversion, ReportsWhatFreshDataShows) {
  const Conversion conversion = Convert();
  EXPECT_EQ(Int8Layers(conversion), 6);
  EXPECT_GT(*conversion.summary.sqnr_db, 30);
  EXPECT_NEAR(FreshDecibels(conversion), *conversion.summary.sqnr_db, 1.5);
}

TEST_F(ToyConversion, FindsTheLayerThatTheEngineMiscomputes) {
  net_.faulty = "t5";
  const Conversion conversion = Convert();
  EXPECT_THAT(conversion.summary.layers[4].reason, testing::HasSubstr("ruined"));
  EXPECT_EQ(Int8Layers(conversion), 5);
  EXPECT_GT(FreshDecibels(conversion), 30);
}

TEST_F(ToyConversion, GivesUpLayersUntilItReachesTheAccuracyAskedFor) {
  int64_t layers = 7;
  for (const double wanted : {10, 37, 42, 150}) {
    const Conversion conversion = Convert({.min_sqnr = wanted});
    EXPECT_GE(*conversion.summary.sqnr_db, wanted);
    EXPECT_LT(Int8Layers(conversion), layers) << wanted;
    layers = Int8Layers(conversion);
    EXPECT_EQ(layers == 0, wanted == 150);
  }
}

TEST_F(ToyConversion, CentresAndWidensChannelsAfterALayerNorm) {
  const Array gains = Array::LinSpaced(kWidth, -4, 0).exp();
  const ValueId normalized = net_.Add({.kind = Kind::kLayerNorm,
                                       .inputs = {net_.x},
                                       .weight = ToTensor(gains),
                                       .bias = ToTensor(20 * gains)});
  net_.graph.outputs = {net_.FC(normalized, kWidth, kWidth)};
  Node& fc = net_.graph.nodes.back();
  WeightsOf(fc).array().rowwise() /= gains.transpose();
  AsArray(fc.bias) = -(WeightsOf(fc) * (20 * gains).matrix()).array();
  const Conversion conversion = Convert();
  EXPECT_EQ(Int8Layers(conversion), 1);
  EXPECT_GT(FreshDecibels(conversion), 34);
}

}  // namespace
}  // namespace quantscope::convert
