// Equalisation, the weights' grids and their rounding, against float and the real engine.

#include <gmock/gmock.h>

#include "calibrate/int8/engine.h"
#include "calibrate/int8/equalize.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/rounding.h"
#include "tests/calibrate/int8/stages.h"

namespace quantscope::int8 {
namespace {

// The equalised net, still in float. Bridges exist only in int8; without sensitivity, none is
// built.
Model Equalized(Stages& stages) {
  for (const Channels& channels : stages.profile.channels) {
    if (channels.defined()) channels.sensitivity.mul_(1e-9);
  }
  stages.params = ChooseParams(stages.graph, stages.sources, {.method = Method::kMinMax});
  Equalize(stages.graph, stages.profile.channels, stages.profile.samples, stages.sources,
           stages.params);
  return Assemble(stages.model, InFloat(stages.graph), {});
}

TEST(Equalize, LeavesRandomNetsOutputsAlone) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    NetBuilder net({4, 3, 9, 8}, seed, /*channels_last=*/seed % 4 == 3);
    const Model model = RandomNet(net, seed);
    Stages stages(model, net.Samples(2));
    EXPECT_GT(Sqnr(model, Equalized(stages.Studied()), stages.batches), kFloatDecibels)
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
  const at::Tensor after = peaks(Equalized(stages.Studied()));
  EXPECT_LT((before.min() / before.max()).item<double>(), 0.03);
  EXPECT_GT((after.min() / after.max()).item<double>(), 0.25);
  EXPECT_LE(after.max().item<double>(), before.max().item<double>() * 1.0001);
}

TEST(Equalize, BridgesUnequalChannelsAtAFloatOperator) {
  NetBuilder net({16, 8, 8, 8});
  const at::Tensor gains = at::logspace(-2, 0, 16).view({16, 1, 1});
  const std::string narrowed = net.Op("Abs", {net.Op("Mul", {net.Conv("x"), net.Constant(gains)})});
  const std::string weight = net.Constant(net.Normal({8, 16, 1, 1}) / gains);
  Stages stages(net.Finish({net.Op("Conv", {narrowed, weight}, {Arg("kernel", 1)})}),
                net.Samples(4));
  EXPECT_GT(stages.Studied().Fitted().Sqnr(), 27);
  EXPECT_THAT(stages.Types(), testing::Contains("Mul").Times(2));
}

TEST(Rounding, BeatsNearestOnInputsItHasNotSeen) {
  NetBuilder net({1});
  constexpr int64_t kColumns = 700;  // More than one block.
  constexpr int64_t kRows = 130;     // More than one tile.
  const at::Tensor mixing = net.Normal({40, kColumns});
  const auto draw = [&] {
    return net.Normal({3000, 40}).mm(mixing) + net.Normal({3000, kColumns}) + 5;
  };
  const at::Tensor weight = net.Normal({kRows, kColumns});
  const std::vector<WeightGrid::Row> grid(kRows, {0.05F, -127, 127});
  const at::Tensor seen = draw();
  const RoundedLayer rounded =
      RoundWeights({seen.clone(), seen.mm(weight.t()), weight, at::zeros(kRows), grid});

  const at::Tensor unseen = draw();
  const auto error = [&](const at::Tensor& levels, const at::Tensor& bias) {
    return (unseen.mm((0.05 * levels - weight).t()) + bias).square().mean().item<double>();
  };
  EXPECT_LT(error(rounded.levels, rounded.bias),
            error((weight / 0.05).round(), at::zeros(kRows)) / 5);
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
  for (const ValueId value : {stages.Studied().graph.inputs[0], stages.graph.nodes[0].outputs[0]}) {
    stages.sources.overrides[value] = stages.sources.Observed(value);  // Rules out equalisation.
  }
  const Node& layer = stages.Fitted().graph.nodes[0];
  ASSERT_TRUE(layer.int8) << layer.reason;
  EXPECT_EQ(layer.grid.per_group, per_group);
  EXPECT_GT(stages.Sqnr(), 27);

  // The same layer in float, on the rounded weights and inputs.
  Graph exact = InFloat(stages.graph);
  exact.nodes[0].weight = layer.levels.to(at::kFloat);
  for (int row = 0; row < spec.channels; ++row)
    exact.nodes[0].weight[row] *= layer.grid.rows[row].scale;
  const QuantParams in = stages.params[layer.inputs[0]];
  const QuantParams out = stages.params[layer.outputs[0]];
  for (Batch& batch : stages.batches)
    View(batch["x"]).div_(in.scale).round_().mul_(in.scale).clamp_(in.min(), in.max());
  const at::Tensor expected =
      RunNet(Assemble(model, exact, {}), stages.batches, {y})[0].clamp(out.min(), out.max());
  Model result = stages.Result();
  const std::string written = Lower(stages.graph, stages.params).stages[0].op.output(0);
  *result.predict_net.add_op() = MakeOp("Int8Dequantize", {written}, "actual", kEngine);
  const at::Tensor actual = RunNet(result, stages.batches, {"actual"})[0].movedim(-1, 1);
  EXPECT_LT((actual - expected).abs().max().item<double>() / out.scale, 0.55);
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
    Stages stages(net.Finish({net.Conv("x", {32})}), net.Samples(2));
    const Node& conv = stages.Studied().Fitted(vnni_only).graph.nodes[0];
    const at::Tensor pairs = ArrangeMatrix(stages.graph, conv, conv.levels).view({-1, 2});
    EXPECT_EQ(pairs.sum(1).abs().max().item<int>() > kPairLimit, vnni_only);
    EXPECT_GT(pairs.abs().max().item<int>(), 80) << "more than 7 bits";
  }
}

TEST(Engine, ShapesThatItMiscomputesStayFloat) {
  for (const auto& [channels, spec] : {std::pair(8, ConvSpec{.channels = 16, .groups = 8}),
                                       std::pair(24, ConvSpec{.channels = 24, .groups = 6})}) {
    NetBuilder net({2, channels, 6, 6});
    Stages stages(net.Finish({net.Conv("x", spec)}), net.Samples(1));
    EXPECT_THAT(stages.Studied().Fitted().Types(), testing::ElementsAre("Conv"));
  }
}

}  // namespace
}  // namespace quantscope::int8
