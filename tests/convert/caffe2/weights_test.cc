// Equalisation, the weights' grids and their rounding, against float and the real engine.

#include <gmock/gmock.h>

#include "convert/caffe2/engine.h"
#include "tests/convert/caffe2/stages.h"

namespace quantscope::convert::c2 {
namespace {

// The equalised net, still in float.
Model Equalized(Stages& stages) {
  return stages.Write(stages.Equalized({{.method = Method::kMinMax}}).InFloat());
}

TEST(Equalize, LeavesRandomNetsOutputsAlone) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    NetBuilder net({4, 3, 9, 8}, seed, /*channels_last=*/seed % 4 == 3);
    const Model model = RandomNet(net, seed);
    Stages stages(model, net.Samples(2));
    EXPECT_GT(Sqnr(model, Equalized(stages.Measured()), stages.batches), kFloatDecibels)
        << "seed " << seed;
  }
}

TEST(Equalize, WidensNarrowChannelsWithinTheObservedRange) {
  NetBuilder net({16, 8, 8, 8});
  const std::string y = net.Relu(net.Conv("x", {.spread = 100}));
  Stages stages(net.Finish({net.Conv(y)}), net.Samples(4));
  const auto peaks = [&](const Model& model) {
    return RunNet(model, stages.batches, {y})[0].amax({0, 2, 3});
  };
  const at::Tensor before = peaks(stages.model);
  const at::Tensor after = peaks(Equalized(stages.Measured()));
  EXPECT_LT((before.median() / before.max()).item<double>(), 0.2);
  EXPECT_GT((after.median() / after.max()).item<double>(), 0.25);
  EXPECT_LE(after.max().item<double>(), before.max().item<double>() * 1.0001);
}

TEST(Equalize, RescalesUnequalChannelsAtAFloatOperator) {
  NetBuilder net({16, 8, 8, 8});
  const at::Tensor gains = at::logspace(-2, 0, 16).view({16, 1, 1});
  const std::string narrowed = net.Op("Abs", {net.Op("Mul", {net.Conv("x"), net.Constant(gains)})});
  const std::string weight = net.Constant(net.Normal({8, 16, 1, 1}) / gains);
  Stages stages(net.Finish({net.Op("Conv", {narrowed, weight}, {Arg("kernel", 1)})}),
                net.Samples(4));
  EXPECT_GT(stages.Measured().Fitted().Sqnr(), 27);
  EXPECT_THAT(stages.Types(), testing::Contains("Mul").Times(2));
}

struct LayerCase {
  Dims input;
  ConvSpec spec;  // An FC if the input has two axes.
  bool per_group;
};

class OneLayer : public testing::TestWithParam<LayerCase> {};

// Weights of one sign and inputs at the top of their range are the worst case for saturation.
TEST_P(OneLayer, EngineComputesExactlyWhatTheLevelsSay) {
  const auto& [dims, spec, per_group] = GetParam();
  NetBuilder net(dims);
  const std::string y =
      dims.size() == 2 ? net.FC("x", spec.channels, spec.spread) : net.Conv("x", spec);
  const std::string output = dims.size() == 2 ? net.Op("Sum", {y, y}) : y;
  Model model = net.Finish({output});
  auto& values =
      *caffe2::GetMutableArgument("values", false, model.init_net.mutable_op(0))->mutable_floats();
  const int row_size = values.size() / spec.channels;
  for (float& value : std::span(values.mutable_data(), values.size() / 2)) value = std::abs(value);
  std::fill_n(values.begin() + row_size, row_size, 0.F);
  for (float& value : std::span(values.mutable_data(), row_size)) value *= 1e-4F;
  std::vector<Batch> samples = net.Samples(2);
  for (Batch& batch : samples) View(batch["x"]).clamp_(-2, 0.2);

  Stages stages(model, std::move(samples));
  for (const ValueId value :
       {stages.Measured().graph.inputs[0], stages.graph.nodes[0].outputs[0]}) {
    stages.graph.values[value].given_range =
        stages.statistics[value].Observed();  // Rules out equalisation.
  }
  const Node& layer = stages.Fitted().graph.nodes[0];
  ASSERT_TRUE(layer.int8()) << layer.reason;
  EXPECT_EQ(layer.grid.rule.spans_extremes, per_group);
  EXPECT_GT(stages.Sqnr(), 27);

  // The same layer in float, on the rounded weights and inputs.
  Graph exact = stages.InFloat();
  exact.nodes[0].weight = RoundedWeights(layer);
  exact.nodes[0].bias = layer.fitted_bias;
  const QuantParams in = stages.graph.input(layer).params;
  const QuantParams out = stages.graph.output(layer).params;
  // The engine picks its kernels by the input's size too, so the smallest images are tried as well.
  for (const int64_t side : {0, 1, 2, 3}) {
    Dims shape = dims;
    if (side > 0) std::fill(shape.begin() + 2, shape.end(), side);
    const std::vector<Batch> batches{
        {{"x",
          CopyOf((net.Normal(shape) / in.scale).round().mul(in.scale).clamp(in.min(), in.max()))}}};
    const at::Tensor expected =
        RunNet(stages.Write(exact), batches, {y})[0].clamp(out.min(), out.max());
    Model result = stages.Result();
    const std::string written = y + (dims.size() == 2 ? "@int8" : "@nhwc_int8");
    *result.predict_net.add_op() = MakeOp("Int8Dequantize", {written}, "actual", kEngine);
    const at::Tensor actual = RunNet(result, batches, {"actual"})[0].movedim(-1, 1);
    EXPECT_LT((actual - expected).abs().max().item<double>() / out.scale, 0.55);
  }
}

const LayerCase kLayerCases[] = {
    {{4, 24, 7, 6}, {.channels = 20}, false},
    {{4, 3, 9, 9}, {.channels = 8, .kernel = 5, .stride = 2}, false},
    {{4, 7, 9, 9}, {.channels = 8, .dilation = 2}, false},
    {{4, 32, 5, 5}, {.channels = 40, .kernel = 1, .stride = 2}, false},
    {{4, 16, 7, 7}, {.channels = 16}, false},
    {{4, 32, 7, 7}, {.channels = 32, .groups = 8, .spread = 100}, true},
    {{4, 24, 7, 7}, {.channels = 24, .groups = 24, .spread = 100}, true},
    {{4, 24, 7, 7}, {.channels = 24, .stride = 2, .groups = 24, .spread = 100}, true},
    {{4, 12, 7, 7}, {.channels = 12, .kernel = 5, .groups = 12, .spread = 100}, true},
    {{4, 10, 20}, {.channels = 12}, false},
    {{2, 6, 4, 5, 6}, {.channels = 12}, false},
    {{64, 33}, {.channels = 20, .spread = 1e5}, true},
};
INSTANTIATE_TEST_SUITE_P(Shapes, OneLayer, testing::ValuesIn(kLayerCases));

TEST(Grid, OnlyTheVnniFlagLetsPairsExceedTheLimit) {
  for (const bool vnni_only : {false, true}) {
    NetBuilder net({4, 32, 6, 6});
    Stages stages(net.Finish({net.Conv("x", {32})}), net.Samples(2), {.vnni_only = vnni_only});
    const Node& conv = stages.Measured().Fitted().graph.nodes[0];
    const Tensor arranged = ArrangeMatrix(stages.graph, conv, conv.levels, /*channels_last=*/true);
    const at::Tensor pairs = View(arranged).view({-1, 2});
    EXPECT_EQ(pairs.sum(1).abs().max().item<int>() > 128, vnni_only);
    EXPECT_GT(pairs.abs().max().item<int>(), 80) << "more than 7 bits";
  }
}

TEST(Engine, ShapesThatItMiscomputesStayFloat) {
  for (const auto& [channels, spec] : {std::pair(8, ConvSpec{.channels = 16, .groups = 8}),
                                       std::pair(24, ConvSpec{.channels = 24, .groups = 6})}) {
    NetBuilder net({2, channels, 6, 6});
    Stages stages(net.Finish({net.Conv("x", spec)}), net.Samples(1));
    EXPECT_THAT(stages.Measured().Fitted().Types(), testing::ElementsAre("Conv"));
  }
}

}  // namespace
}  // namespace quantscope::convert::c2
