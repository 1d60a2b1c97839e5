#include <gmock/gmock.h>

#include "tests/convert/caffe2/stages.h"

namespace quantscope::convert::c2 {
namespace {

using ::testing::ElementsAre;

Names PlacedTypes(Stages& stages) {
  stages.Measured().Placed();
  EXPECT_GT(stages.Fitted().Sqnr(), 27);
  return stages.Types();
}

TEST(Placement, ConvertsOnlyAtTheEndsAndAroundFloatOperators) {
  NetBuilder net({2, 64, 12, 12});
  const std::string y = net.Op("Tanh", {net.Conv(net.Relu(net.Conv("x", {64})), {64})});
  Stages stages(net.Finish({net.Op("Add", {net.Conv(y, {64}), net.Conv(y, {64})})}),
                net.Samples(2));
  EXPECT_THAT(PlacedTypes(stages),
              ElementsAre("NCHW2NHWC", "Int8Quantize", "Int8ConvRelu", "Int8Conv", "Int8Dequantize",
                          "Tanh", "Int8Quantize", "Int8Conv", "Int8Conv", "Int8Dequantize",
                          "Int8Dequantize", "Sum", "NHWC2NCHW"));
}

TEST(Placement, LeavesThinConvolutionsInFloat) {
  NetBuilder net({8, 1, 16, 16});
  Stages stages(net.Finish({net.Relu(net.Conv("x", {.channels = 8, .kernel = 5}))}),
                net.Samples(1));
  EXPECT_THAT(PlacedTypes(stages), ElementsAre("Conv", "Relu"));
  EXPECT_EQ(stages.graph.nodes[0].reason, "int8 would be slower");
}

TEST(Placement, LeavesALayerThatWouldDoOutsizedHarmInFloat) {
  NetBuilder net({64, 256});
  // Each sample has a huge offset, which the first layer cancels.
  at::Tensor weight = net.Normal({256, 256}) / 16;
  weight -= weight.mean(1, /*keepdim=*/true);
  const std::string y =
      net.Relu(net.Op("FC", {"x", net.Constant(weight), net.Constant(at::zeros(256))}));
  const Model model = net.Finish({net.FC(y, 256)});
  std::vector<Batch> samples = net.Samples(4);
  for (Batch& batch : samples) View(batch["x"]).add_(100 * net.Normal({64, 1}));
  Stages stages(model, std::move(samples));
  EXPECT_THAT(PlacedTypes(stages), ElementsAre("FC", "Relu", "Int8Quantize", "Int8FC"));
  EXPECT_EQ(stages.graph.nodes[0].reason, "int8 would add outsized error");
}

TEST(Sensitivity, PredictsTheEffectOfNoiseOnTheInput) {
  NetBuilder net({16, 8, 8, 8});
  const std::string y = net.Relu(net.BatchNorm(net.Conv("x", {.channels = 8})));
  const std::string pooled = net.Pool("MaxPool", net.Op("Tanh", {net.Op("Sum", {y, "x"})}), 2, 2);
  Stages stages(net.Finish({net.FC(pooled, 40)}), net.Samples(2));
  const auto predicted = stages.Measured().statistics[stages.graph.inputs[0]].sensitivity.sum();

  constexpr double kDeviation = 1e-3;
  std::vector<Batch> noisy = net.Samples(2);
  for (size_t i = 0; i < noisy.size(); ++i)
    View(noisy[i]["x"]).mul_(kDeviation).add_(View(stages.batches[i]["x"]));
  const at::Tensor clean = RunNet(stages.model, stages.batches)[0];
  const auto measured =
      ((RunNet(stages.model, noisy)[0] - clean).norm() / clean.norm() / kDeviation)
          .square()
          .item<double>();
  EXPECT_NEAR(predicted / measured, 1, 0.25);
}

TEST(Placement, NarrowLayersThatGainOnlyWithVnniStayFloat) {
  NetBuilder net({1000, 64});
  const Model model = net.Finish({net.FC(net.Relu(net.FC("x", 16)), 16)});
  const std::vector<Batch> batches = net.Samples(2);
  const auto int8_layers = [&](const Int8Options& options) {
    return std::ranges::count_if(Stages(model, batches, options).Measured().Placed().graph.nodes,
                                 &Node::int8);
  };
  EXPECT_EQ(int8_layers({}), 0);
  EXPECT_GT(int8_layers({.vnni_only = true}), 0);
}

}  // namespace
}  // namespace quantscope::convert::c2
