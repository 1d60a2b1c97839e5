// The float passes: reading, simplification and layout.

#include <gmock/gmock.h>

#include "convert/caffe2/layout.h"
#include "tests/convert/caffe2/stages.h"

namespace quantscope::convert::c2 {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;

const Dims kImages{2, 8, 6, 7};

// The simplified net's operators, having checked that it computes what the original does.
Names SimplifiedTypes(NetBuilder& net, const Names& outputs) {
  Stages stages(net.Finish(outputs), net.Samples(2));
  EXPECT_GT(stages.Simplified().Sqnr(), kFloatDecibels);
  return stages.Types();
}

Names TransposedTypes(const Model& model, NetBuilder& net) {
  Stages stages(model, net.Samples(1));
  for (Node& node : stages.Simplified().graph.nodes)
    node.transposed = TransposableSides(model.predict_net, stages.graph, node).any();
  EXPECT_GT(stages.Sqnr(), kFloatDecibels);
  return stages.Types();
}

TEST(Reading, GivesEachWriteItsOwnNameAndTheLastOneTheBlobs) {
  NetBuilder net(kImages);
  net.Op("Tanh", {"x"}, {}, {"y"});
  net.Op("Add", {"y", "x"}, {}, {"y@1"});
  net.Op("Sigmoid", {"y@1"}, {}, {"y"});
  const Stages stages(net.Finish({"y"}), net.Samples(1));
  Names names;
  for (const Node& node : stages.graph.nodes) names.push_back(stages.graph.output(node).name);
  EXPECT_THAT(names, ElementsAre("y@@1", "y@1", "y"));
  EXPECT_GT(stages.Sqnr(), kFloatDecibels);
}

TEST(Reading, InfersOutputsButNotByProducts) {
  NetBuilder net(kImages);
  const std::string joined = net.Concat({net.Conv("x"), "x"});
  const Names outputs{net.Relu(net.Conv(joined)), net.Op("Tanh", {joined})};
  const Model result = Stages(net.Finish({}), net.Samples(1)).Result();
  EXPECT_THAT(result.predict_net.external_output(), testing::ElementsAreArray(outputs));
}

TEST(Reading, DoesNotJudgeANetByItsAccuracyOutput) {
  NetBuilder net({4, 6});
  const std::string scores = net.FC("x", 3);
  const std::string labels = net.Op("ConstantFill", {}, {Arg("dtype", 2), Arg("shape", Ints{4})});
  const Stages stages(net.Finish({scores, net.Op("Accuracy", {scores, labels})}), net.Samples(1));
  const Judge judge(stages.graph, *stages.source.stored(), stages.batches);
  ASSERT_EQ(judge.parts().size(), 1);
  EXPECT_EQ(judge.parts()[0].name, scores);
}

TEST(Reading, ReturnsAResultInTheInputsBlob) {
  NetBuilder net(kImages);
  net.Relu(net.Op("Copy", {net.Conv("x")}, {}, {"x"}));
  EXPECT_THAT(SimplifiedTypes(net, {"x"}), ElementsAre("Conv", "Relu", "Copy"));
}

TEST(Reading, KeepsTheNamesThatASubnetUses) {
  NetBuilder net(kImages);
  const std::string y = net.Relu(net.Conv("x"));
  caffe2::NetDef branch;
  *branch.add_op() = MakeOp("Mul", {y, net.Constant(at::full(1, 3.0))}, y);
  const std::string yes =
      net.Op("ConstantFill", {}, {Arg("dtype", 5), Arg("value", 1), Arg("shape", Ints{})});
  net.Op("If", {yes, y}, {Arg("then_net", branch)}, {y});
  EXPECT_THAT(SimplifiedTypes(net, {net.BatchNorm(net.Conv(y))}),
              ElementsAre("Conv", "Relu", "ConstantFill", "If", "Conv", "Mul", "Add"));
}

TEST(Reading, KeepsStateAcrossRuns) {
  NetBuilder net(kImages);
  const std::string total = net.Constant(at::zeros(kImages));
  net.Op("Add", {total, net.Op("Tanh", {"x"})}, {}, {total});
  EXPECT_THAT(SimplifiedTypes(net, {net.Conv(total)}), ElementsAre("Tanh", "Add", "Conv"));
}

TEST(Simplify, HoistsConstantsAndSeesAnFCInMatMulAndAdd) {
  NetBuilder net({4, 12});
  const std::string weight = net.Op("Transpose", {net.Constant(net.Normal({5, 12}))});
  const std::string y =
      net.Op("Add", {net.Op("MatMul", {"x", weight}), net.Constant(net.Normal({5}))});
  const std::string shift = net.Op("Tanh", {net.Constant(net.Normal({4, 5}))});
  EXPECT_THAT(SimplifiedTypes(net, {net.Op("Sub", {y, shift})}), ElementsAre("FC", "Sub"));
}

TEST(Simplify, RemovesDropoutAndDeadBranches) {
  NetBuilder net(kImages);
  const std::string y = net.Op("Dropout", {net.Conv("x")}, {Arg("is_test", 1)}, {"y", "mask"});
  net.Op("Tanh", {y});
  const std::string z = net.Op("Dropout", {net.BatchNorm(y)}, {Arg("is_test", 1)});
  EXPECT_THAT(SimplifiedTypes(net, {z}), ElementsAre("Conv", "Copy"));
}

TEST(Simplify, FoldsEveryPerChannelMapIntoTheConv) {
  for (const bool channels_last : {false, true}) {
    NetBuilder net(kImages, 1, channels_last);
    std::string y = net.BatchNorm(net.Conv("x", {.bias = false}));
    y = net.Op("Mul", {y, net.Constant(net.Normal({16}))},
               {Arg("broadcast", 1), Arg("axis", channels_last ? 3 : 1)});
    y = net.Op("Add", {net.Constant(net.Normal(channels_last ? Dims{16} : Dims{16, 1, 1})), y});
    y = net.Op("Div", {y, net.Constant(at::full(1, 3.0))});
    EXPECT_THAT(SimplifiedTypes(net, {y}), ElementsAre("Conv"));
  }
}

TEST(Simplify, DoesNotFoldAlongAnotherAxisOrPastAnotherReader) {
  NetBuilder net({2, 8, 16, 16});
  const std::string along_width = net.Op("Mul", {net.Conv("x"), net.Constant(net.Normal({16}))});
  const std::string shared = net.Conv("x");
  const std::string after_relu = net.BatchNorm(net.Relu(net.Conv("x")));
  EXPECT_THAT(SimplifiedTypes(net, {along_width, net.BatchNorm(shared), shared, after_relu}),
              ElementsAre("Conv", "Mul", "Conv", "Conv", "Relu", "SpatialBN", "SpatialBN"));
}

TEST(Simplify, FusesClampsOnlyWhereNothingElseReads) {
  NetBuilder net(kImages);
  const std::string shared = net.Conv(net.Relu6(net.Relu(net.Conv("x"))));
  const std::string sum = net.Relu(net.Op("Add", {net.Op("Relu", {shared}), shared}));
  Stages stages(net.Finish({sum}), net.Samples(1));
  EXPECT_GT(stages.Simplified().Sqnr(), kFloatDecibels);
  std::vector<Interval> clamps;
  clamps.reserve(stages.graph.nodes.size());
  for (const Node& node : stages.graph.nodes) clamps.push_back(node.clamp);
  EXPECT_THAT(clamps, ElementsAre(Interval{0, 6}, kUnbounded, kRelu, kRelu));
}

TEST(Simplify, ReadsEverySpellingOfAWindow) {
  const std::vector<Arguments> spellings{
      {Arg("kernel_h", 2), Arg("kernel_w", 3), Arg("stride_h", 2), Arg("stride_w", 1),
       Arg("pad_t", 1), Arg("pad_l", 0), Arg("pad_b", 0), Arg("pad_r", 2)},
      {Arg("kernels", Ints{2, 3}), Arg("dilation", 2), Arg("pad", 1)},
      {Arg("kernels", Ints{2, 3}), Arg("legacy_pad", 1)},
      {Arg("kernels", Ints{2, 3}), Arg("legacy_pad", 2)},
      {Arg("kernels", Ints{2, 3}), Arg("legacy_pad", 2), Arg("stride", 2)}};
  for (const Arguments& arguments : spellings) {
    NetBuilder net(kImages);
    const std::string y = net.Op("Conv", {"x", net.Constant(net.Normal({4, 8, 2, 3}))}, arguments);
    EXPECT_THAT(SimplifiedTypes(net, {net.BatchNorm(y)}), ElementsAre("Conv"));
  }
}

TEST(Layout, AnFCAfterAFlattenReadsChannelsLast) {
  NetBuilder net(kImages);
  const std::string flat =
      net.Op("Reshape", {net.Conv("x")}, {Arg("shape", Ints{0, -1})}, {"flat", "old"});
  EXPECT_THAT(TransposedTypes(net.Finish({net.FC(flat, 5)}), net),
              ElementsAre("NCHW2NHWC", "Conv", "FC"));
}

TEST(Layout, TheUsersOwnTranspositionsCancel) {
  NetBuilder net(kImages);
  const std::string y = net.Conv(net.Op("Transpose", {"x"}, {Arg("axes", Ints{0, 3, 1, 2})}));
  const Model model = net.Finish({net.Op("Transpose", {y}, {Arg("axes", Ints{0, 2, 3, 1})})});
  EXPECT_THAT(TransposedTypes(model, net), ElementsAre("Alias", "Conv", "Alias"));
}

TEST(Layout, FloatOperatorsFollowWithoutTransposing) {
  NetBuilder net(kImages);
  std::string y = net.Op("PRelu", {net.Conv("x"), net.Constant(net.Normal({16}))});
  y = net.Op("LRN", {y}, {Arg("size", 3), Arg("alpha", 0.5F), Arg("beta", 0.75F)});
  y = net.Op("PadImage", {y}, {Arg("pads", Ints{1, 0, 2, 1}), Arg<std::string>("mode", "reflect")});
  y = net.Op("ResizeNearest", {y}, {Arg("width_scale", 2.F), Arg("height_scale", 3.F)});
  y = net.Op("ChannelShuffle", {y}, {Arg("group", 2), Arg("kernel", 1)});
  net.Op("Split", {y}, {Arg("axis", 1), Arg("split", Ints{6, 10})}, {"a", "b"});
  net.Op("Split", {net.Concat({"b", "a"})}, {Arg("axis", 2)}, {"top", "middle", "bottom"});
  const Names types = TransposedTypes(net.Finish({net.Op("Max", {"top", "bottom"})}), net);
  EXPECT_THAT(types, Contains("NCHW2NHWC").Times(1));
  EXPECT_THAT(types, Contains("NHWC2NCHW").Times(1));
}

TEST(Layout, RandomNetsComputeTheSameWhicheverNodesAreTransposed) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    NetBuilder net({2, 3, 9, 8}, seed, /*channels_last=*/seed % 4 == 3);
    const Model model = RandomNet(net, seed);
    Stages stages(model, net.Samples(1));
    for (Node& node : stages.Simplified().graph.nodes) {
      node.transposed = TransposableSides(model.predict_net, stages.graph, node).any() &&
                        net.Normal({1}).item<float>() > -0.5;
    }
    EXPECT_GT(stages.Sqnr(), kFloatDecibels) << "seed " << seed;
  }
}

}  // namespace
}  // namespace quantscope::convert::c2
