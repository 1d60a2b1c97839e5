#include <fmt/format.h>

#include "convert/onnx/session.h"
#include "tests/convert/onnx/small_models.h"
#include "tests/convert/translate/exporting.h"
#include "tests/support/files.h"

namespace quantscope::convert::translate {
namespace {

using onnx::Normals;
using testing::ElementsAre;

// Each list starts with the sample, whose batch of one must not be built in.
const std::vector<Dims> kImages{{1, 4, 7, 6}, {3, 4, 8, 9}, {2, 4, 12, 5}};
const std::vector<Dims> kChannelsLast{{1, 7, 6, 4}, {3, 8, 9, 4}, {2, 12, 5, 4}};
const std::vector<Dims> kBatches{{1, 4, 3, 2}, {5, 4, 3, 2}};

Tensor Int32List(const std::vector<int32_t>& values) {
  return Tensor::CopyOf(DataType::kInt32, {std::ssize(values)}, values.data());
}

void ExpectSameInBothOrders(const std::string& line, std::map<std::string, Dims> weights = {}) {
  TestNet(line, weights).ExpectSameOn(kImages);
  if (weights.contains("w")) {
    Dims& filter = weights["w"];
    std::rotate(filter.begin() + 1, filter.begin() + 2, filter.end());
  }
  TestNet(line + " order=NHWC", weights).ExpectSameOn(kChannelsLast);
}

TEST(ToOnnx, Convolutions) {
  for (const char* arguments :
       {"kernel=3", "kernel=3 pad=1 stride=2", "kernels=[3,3] strides=[1,2] pads=[0,1,2,0]",
        "kernel_h=3 kernel_w=3 stride_h=2 stride_w=1 pad_t=1 pad_l=0 pad_b=2 pad_r=1",
        "kernel=3 dilation=2 pad=2", "kernel=3 legacy_pad=1", "kernel=3 legacy_pad=2",
        "kernel=3 stride=2 legacy_pad=2", "kernel=3 stride=4 legacy_pad=2"}) {
    ExpectSameInBothOrders(fmt::format("Conv x w b -> y: {}", arguments),
                           {{"w", {6, 4, 3, 3}}, {"b", {6}}});
  }
  ExpectSameInBothOrders("Conv x w -> y: kernel=2 group=2 legacy_pad=2", {{"w", {6, 2, 2, 2}}});
  ExpectSameInBothOrders("Conv x w -> y: kernel=1 stride=2 legacy_pad=2", {{"w", {6, 4, 1, 1}}});
  ExpectSameInBothOrders("ConvTranspose x w b -> y: kernel=3 stride=2 pad=1 adj=1",
                         {{"w", {4, 5, 3, 3}}, {"b", {5}}});
  ExpectSameInBothOrders("ConvTranspose x w -> y: kernel=2 group=2 legacy_pad=2",
                         {{"w", {4, 3, 2, 2}}});
  TestNet("Conv1D x w -> y: kernels=[3] pads=[1,0]", {{"w", {2, 4, 3}}})
      .ExpectSameOn({{1, 4, 5}, {2, 4, 9}});
  TestNet("Conv x w -> y: kernels=[1,2,3] order=NHWC", {{"w", {5, 1, 2, 3, 4}}})
      .ExpectSameOn({{1, 3, 3, 3, 4}, {2, 2, 4, 5, 4}});
}

TEST(ToOnnx, Pools) {
  for (const char* type : {"MaxPool", "AveragePool"}) {
    for (const char* arguments :
         {"kernel=2 stride=2", "kernel=3 pad=1 stride=2", "kernel=3 pad=1 count_include_pad=1",
          "kernel=3 stride=2 legacy_pad=3", "kernel=2 stride=2 pad=1 legacy_pad=3",
          "kernel=2 stride=3 pad=1 legacy_pad=3", "kernel=3 stride=2 legacy_pad=2",
          "kernel=3 stride=2 legacy_pad=3 count_include_pad=1", "kernel=2 stride=3 legacy_pad=2",
          "global_pooling=1"}) {
      ExpectSameInBothOrders(fmt::format("{} x -> y: {}", type, arguments));
    }
    TestNet(fmt::format("{}1D x -> y: kernels=[2]", type)).ExpectSameOn({{1, 2, 5}, {2, 3, 4}});
  }
}

TEST(ToOnnx, OtherOperatorsOnImages) {
  for (const char* line :
       {"SpatialBN x a b a var -> y: is_test=1 epsilon=0.1", "AffineChannel x a b -> y",
        "InstanceNorm x a b -> y", "GroupNorm x a b -> y: group=2", "PRelu x a -> y",
        "PRelu x one -> y", "LRN x -> y: size=3 alpha=0.5 beta=0.75 bias=2.0",
        "ChannelShuffle x -> y: group=2", "PadImage x -> y: pad=1 value=2.0",
        "PadImage x -> y: pads=[1,2,3,0] mode=reflect", "PadImage x -> y: pad=2 mode=edge",
        "ResizeNearest x -> y: height_scale=2.0 width_scale=1.5", "Concat x x -> y sizes",
        "Split x -> z y", "Split x -> y z: split=[1,3]"}) {
    ExpectSameInBothOrders(line, {{"a", {4}}, {"b", {4}}, {"var", {4}}, {"one", {1}}});
  }
  TestNet("UpsampleBilinear x -> y: height_scale=2.0 width_scale=3.0").ExpectSameOn(kImages);
}

TEST(ToOnnx, Products) {
  const std::map<std::string, Dims> weights{{"w", {5, 24}},   {"v", {5, 2}}, {"u", {6, 5}},
                                            {"t", {5, 4, 6}}, {"b", {5}},    {"m", {4, 5, 2}}};
  for (const char* line :
       {"FC x w b -> y", "FC x t b -> y", "FC x v b -> y: axis=3", "FC x v b -> y: axis=-1",
        "FCTransposed x u b -> y: axis=2", "Scale w -> k: scale=2.0\nFC x k b -> y",
        "MatMul x w -> y: trans_b=1", "MatMul x u -> y: axis_a=2", "MatMul x x -> y: trans_a=1",
        "BatchMatMul x x -> y: trans_a=1", "BatchMatMul x m -> y: trans_b=1 broadcast=1",
        "FlattenToVec x -> f\nBatchMatMul f f -> y", "DotProduct x x -> y"}) {
    TestNet(line, weights).ExpectSameOn(kBatches);
  }
}

TEST(ToOnnx, ComputedWeightsOfAnySize) {
  TestNet("Flatten x -> w\nReduceBackMax w -> b\nFC x w b -> y").ExpectSameOn(kImages);
  TestNet("ReduceMax x -> a: axes=[0,2,3] keepdims=0\nAffineChannel x a a -> y")
      .ExpectSameOn({{1, 1, 2, 2}, {2, 3, 2, 2}});
}

TEST(ToOnnx, NormalizationOfRows) {
  for (const char* line : {"Softmax x -> y", "Softmax x -> y: axis=3", "Softmax x -> y: axis=-2",
                           "LayerNorm x -> y mean std: axis=2", "Normalize x -> y: axis=1"}) {
    TestNet(line).ExpectSameOn(kImages);
  }
  for (const char* line : {"LayerNorm x a b -> y mean std: axis=2 elementwise_affine=1",
                           "ElementwiseLinear x a b -> y: axis=2"}) {
    TestNet(line, {{"a", {6}}, {"b", {6}}}).ExpectSameOn(kBatches);
  }
}

TEST(ToOnnx, FunctionsOfEachElement) {
  for (const char* type :
       {"Abs",      "Acos",        "Asin",      "Atan",  "Ceil",     "Cos",
        "Cosh",     "Cube",        "Elu",       "Erf",   "Exp",      "Floor",
        "Gelu",     "HardSigmoid", "LeakyRelu", "Log",   "Log1p",    "Mish",
        "Negative", "Reciprocal",  "Relu",      "ReluN", "Rsqrt",    "Selu",
        "Sigmoid",  "Sign",        "Sin",       "Sinh",  "Softplus", "Softsign",
        "Sqr",      "Sqrt",        "Swish",     "Tan",   "Tanh",     "ThresholdedRelu"}) {
    TestNet(fmt::format("{} x -> y", type))
        .ExpectSameResults({{{"x", onnx::FloatList({-2.5, -0.75, 0.25, 0.5, 1.25, 6.25})}}});
  }
  for (const char* line :
       {"Clip x -> y: min=-0.5 max=1.0", "Clip x -> y: max=0.5", "Clip x -> y: min=0.5",
        "ReluN x -> y: n=1.0", "Gelu x -> y: fast_gelu=1", "Elu x -> y: alpha=0.5",
        "Pow x -> y: exponent=2.0", "Cast x -> y: to=10", "Cast x -> y: to=float",
        "FloatToHalf x -> h\nHalfToFloat h -> y", "Cast x -> d: to=13\nScale d -> y: scale=0.1"}) {
    TestNet(line).ExpectSameOn(kImages);
  }
}

TEST(ToOnnx, ArithmeticWithEitherKindOfBroadcasting) {
  const std::map<std::string, Dims> weights{{"var", {4}},
                                            {"row", {2}},
                                            {"block", {4, 3}},
                                            {"column", {4, 1, 1}},
                                            {"deep", {1, 1, 1, 1, 1}}};
  // The second net holds its images with the channels first.
  for (const char* start : {"Copy x -> i\n", "MaxPool x -> i: kernel=1 order=NHWC\n"}) {
    for (const char* rest :
         {"Div i var -> y: broadcast=1 axis=1",
          "Mul i var -> y: broadcast=1 axis_str=C",
          "Sub i row -> y: broadcast=1",
          "Add i block -> y: broadcast=1 axis=1",
          "Add i deep -> y: broadcast=1",
          "Add i deep -> y",
          "Sub column i -> y",
          "Mul row i -> y",
          "ReduceBackMean i -> m: num_reduce_dim=2\nMul i m -> y: broadcast=1 axis=0",
          "ReduceMax i -> m: axes=[1,2]\nSub i m -> y",
          "Sum i x i -> y",
          "Mean i x -> y",
          "Sum i -> y",
          "Tanh i -> t\nMax i t -> y",
          "Tanh i -> t\nMin i t x -> y",
          "Exp i -> e\nPow e row -> y: broadcast=1",
          "LT i row -> c\nTanh i -> t\nWhere c i t -> y",
          "GE i row -> a\nNE i x -> b\nXor a b -> y",
          "GT i row -> a\nEQ i x -> b\nAnd a b -> y",
          "LE i row -> a\nNot a -> b\nOr a b -> y"}) {
      TestNet(std::string(start) + rest, weights).ExpectSameOn(kBatches);
    }
  }
}

TEST(ToOnnx, Reductions) {
  for (const char* kind : {"L1", "L2", "Max", "Mean", "Min", "Sum"}) {
    TestNet(fmt::format("Reduce{} x -> y: axes=[-1,1] keepdims=0", kind)).ExpectSameOn(kImages);
    TestNet(fmt::format("Reduce{} x -> y", kind)).ExpectSameOn(kBatches);
  }
  for (const char* line : {"ReduceFrontSum x -> y", "ReduceFrontMax x -> y: num_reduce_dim=2",
                           "ReduceBackMax x -> y", "ArgMax x -> y", "TopK x -> y at: k=2",
                           "ArgMin x -> y: axis=1 keepdims=0", "TopK x -> top y: k=3 axis=1"}) {
    TestNet(line).ExpectSameOn(kImages);
  }
}

TEST(ToOnnx, OperatorsThatMoveElements) {
  for (const char* start : {"Copy x -> i\n", "MaxPool x -> i: kernel=1 order=NHWC\n"}) {
    for (const char* rest : {"Reshape i -> y old: shape=[0,-1,2]",
                             "Reshape i -> f old: shape=[-1]\nReshape f old -> y s",
                             "Flatten i -> y: axis=2",
                             "FlattenToVec i -> f\nResizeLike f x -> y",
                             "ExpandDims i -> e: dims=[4,0]\nSqueeze e -> y: dims=[0]",
                             "Shape i -> y: axes=[3,0]",
                             "Transpose i -> y",
                             "Transpose i -> y: axes=[0,2,3,1]",
                             "Transpose i -> y: axes=[0,3,1,2]",
                             "Transpose i -> y: axes=[1,0,3,2]",
                             "NCHW2NHWC i -> y",
                             "NHWC2NCHW i -> y",
                             "Concat i x -> y s: axis=-2",
                             "Concat i i -> y s: axis=0",
                             "Concat i x -> y s: axis=3",
                             "Concat i x -> y s: axis=1 add_axis=1",
                             "Concat i x -> c s: axis=2\nSplit c s -> z y: axis=2",
                             "Split i -> a y b c: axis=1 add_axis=1",
                             "Split i -> y z: axis=1",
                             "Slice i -> y: starts=[0,0,1,0] ends=[-1,-1,-2,-1]",
                             "Slice i -> y: starts=[0,-3] ends=[-1,9]",
                             "Tile i -> y: tiles=2 axis=2",
                             "Shape i -> s\nReduceMax i -> m\nExpand m s -> y"}) {
      TestNet(std::string(start) + rest).ExpectSameOn(kImages);
    }
  }
}

TEST(ToOnnx, EmbeddingsAndBagsOfThem) {
  const auto bags = [](const std::vector<int32_t>& ids, const std::vector<int32_t>& lengths) {
    return Batch{{"ids", Int32List(ids)},
                 {"lengths", Int32List(lengths)},
                 {"scores", Normals({std::ssize(ids)})}};
  };
  for (const char* line :
       {"Gather table ids -> y", "BatchGather table ids -> y", "Gather table ids -> y: axis=1",
        "SparseLengthsSum table ids lengths -> y", "SparseLengthsMean table ids lengths -> y",
        "SparseLengthsWeightedSum table scores ids lengths -> y", "LengthsSum scores lengths -> y",
        "Gather table ids -> rows\nLengthsMean rows lengths -> y"}) {
    TestNet(line, {{"table", {6, 5}}})
        .ExpectSameResults({bags({2}, {1}), bags({4, 0, 1, 1, 3}, {0, 2, 0, 0, 3, 0})});
  }
}

TEST(ToOnnx, NamesEachWriteInPlaceAndSaysWhichItIs) {
  TestNet net(R"(Conv x w -> h: kernel=1
                 Relu h -> h
                 Dropout h -> h mask: is_test=1
                 Sum h x -> h
                 Alias h -> y
                 Tanh x -> x)",
              {{"w", {4, 4, 1, 1}}});
  net.outputs = {"y", "x", "h", "w"};
  const Exported exported = net.ExpectSameOn(kImages);
  std::vector<std::string> outputs;
  for (const auto& output : exported.model.proto.graph().output()) outputs.push_back(output.name());
  EXPECT_THAT(outputs, ElementsAre("y", "x_1", "h", "w"));
  EXPECT_EQ(exported.keys, (std::map<std::string, TensorKey>{{"x", {"x", 0}},
                                                             {"x_1", {"x", 1}},
                                                             {"h_1", {"h", 1}},
                                                             {"h_2", {"h", 2}},
                                                             {"h", {"h", 4}},
                                                             {"y", {"y", 1}}}));
}

TEST(ToOnnx, TurnsAChannelsLastNetOnlyAtItsEnds) {
  const TestNet net(R"(Conv x w -> a: kernel=1 order=NHWC
                       Add a b -> a: broadcast=1
                       Relu a -> a
                       Sum a x -> s
                       Concat s a -> c sizes: order=NHWC
                       MaxPool c -> y: kernel=2 order=NHWC)",
                    {{"w", {4, 1, 1, 4}}, {"b", {4}}});
  const Exported exported = net.ExpectSameOn(kChannelsLast);
  EXPECT_THAT(NodeTypes(exported), ElementsAre("Transpose", "Conv", "Add", "Relu", "Add", "Concat",
                                               "MaxPool", "Transpose"));
  EXPECT_EQ(exported.keys.at("s_nchw"), (TensorKey{"s", 1}));
  EXPECT_EQ(onnx::InputsOf(exported.model).at(0).dims, (Dims{-1, -1, -1, 4}));
  EXPECT_EQ(onnx::Declared(exported.model.proto.graph().output(0)).dims, (Dims{-1, -1, -1, 8}));
}

TEST(ToOnnx, LeavesOutWhatOnlyTrainingNeeds) {
  TestNet net(R"(StopGradient w -> w
                 Dropout x -> x mask: ratio=0.5 is_test=0
                 Mul x w -> y
                 Accuracy y label -> accuracy)",
              {{"w", {1}}, {"x", {1}}});
  const Batch batch{{"x", Normals({3, 50})}};
  const Exported exported = net.Export(batch);
  EXPECT_THAT(NodeTypes(exported), ElementsAre("Mul"));
  net.predict_net = ParseOperators("Mul x w -> y");
  EXPECT_EQ(onnx::ValuesOf(onnx::Session(exported.model).Run(batch).at(0)),
            onnx::ValuesOf(net.RunInCaffe2(batch).at("y")));
}

TEST(ToOnnx, ListsAllThatItCannotTranslateInOneLine) {
  TestNet net(R"(Cbrt x -> a
                 Cbrt a -> b
                 SpatialBN b var var mean var2 -> c mean var2 m s: is_test=0
                 MaxPool c -> d: kernel=1 stride=2 legacy_pad=3
                 LayerNorm d -> e y std
                 GaussianFill -> noise: shape=[1]
                 Add y noise -> y)",
              {{"var", {4}}, {"mean", {4}}, {"var2", {4}}});
  EXPECT_EQ(
      ErrorOf([&] { net.Export({{"x", Normals({2, 4, 5, 5})}}); }),
      "the net cannot be translated to ONNX: Cbrt ('a' and 1 more); GaussianFill ('noise'); "
      "LayerNorm with output 1 in use ('e'); MaxPool with legacy_pad=CAFFE_LEGACY_POOLING and "
      "windows that may miss the input ('d'); SpatialBN with is_test=0 ('c'); "
      "a blob kept across runs ('mean' and 1 more)");
  net.outputs = {"absent"};
  EXPECT_ERROR(net.Export({{"x", Normals({1})}}), "the net has no blob 'absent'");
}

TEST(ToOnnx, RefusesASubnetThatWritesBehindItsBack) {
  TestNet net(
      "Relu x -> y\nTanh x -> t\nConstantFill -> yes: dtype=5 value=1 shape=[1]\nIf yes ->");
  ::caffe2::Argument& branch = *net.predict_net.mutable_op(3)->add_arg();
  branch.set_name("then_net");
  *branch.mutable_n() = ParseOperators("Exp t -> y");
  EXPECT_ERROR(net.Export({{"x", Normals({3})}}), "cannot be translated to ONNX: If");
}

TEST(ToOnnx, TheExampleNet) {
  TestNet net("");
  const std::filesystem::path folder = QUANTSCOPE_EXAMPLES "/fashion";
  ASSERT_TRUE(net.init_net.ParseFromString(ReadFile(folder / "init_net.pb", SIZE_MAX)));
  ASSERT_TRUE(net.predict_net.ParseFromString(ReadFile(folder / "predict_net.pb", SIZE_MAX)));
  net.outputs = {"logits"};
  const Exported exported = net.ExpectSameResults(
      {{{"image", Normals({1, 28, 28, 1})}}, {{"image", Normals({5, 28, 28, 1})}}});
  EXPECT_THAT(NodeTypes(exported), testing::Contains("Gemm"));
  EXPECT_THAT(NodeTypes(exported), testing::Contains("Transpose").Times(2));
}

}  // namespace
}  // namespace quantscope::convert::translate
