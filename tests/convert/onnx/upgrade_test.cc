#include "convert/onnx/upgrade.h"

#include "convert/onnx/session.h"
#include "tests/convert/onnx/small_models.h"
#include "tests/support/files.h"

namespace quantscope::convert::onnx {
namespace {

NodeProto Unary(std::string_view type) { return MakeNode(type, {"x"}, {"y"}); }

// ONNX Runtime must compute the same from the upgraded model, which is returned.
Model ExpectSameAfterUpgrade(const Model& old, const std::map<std::string, int>& ranks = {}) {
  SCOPED_TRACE(old.proto.graph().node().rbegin()->op_type() + std::to_string(Opset(old)));
  Model upgraded = old;
  UpgradeTo13(upgraded, ranks);
  EXPECT_EQ(Opset(upgraded), 13);
  const Batch batch{{"x", Normals({1, 3, 6, 7})}};
  const std::vector<Tensor> expected = Session(old, false).Run(batch);
  const std::vector<Tensor> actual = Session(ParseModel(FileOf(upgraded)), false).Run(batch);
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_EQ(Describe(actual.at(index)), Describe(expected[index]));
    EXPECT_THAT(ValuesOf(actual[index]),
                testing::Pointwise(testing::DoubleNear(2e-6), ValuesOf(expected[index])));
  }
  return upgraded;
}

TEST(Upgrade, MovesAttributesToInputs) {
  const Dims pads{0, 0, 1, 2, 0, 0, 2, 1};
  const NodeProto slice = With(With(Unary("Slice"), "starts", Dims{0, 1}), "ends", Dims{1, 99});
  const std::pair<int, NodeProto> nodes_and_last_opsets[] = {
      {12, Unary("Squeeze")},
      {12, With(Unary("Squeeze"), "axes", Dims{0})},
      {12, With(Unary("Unsqueeze"), "axes", Dims{1, 5})},
      {12, Unary("ReduceSum")},
      {12, With(With(Unary("ReduceSum"), "axes", Dims{1, -1}), "keepdims", 0)},
      {12, With(MakeNode("Split", {"x"}, {"y", "z"}), "axis", 2)},
      {12, With(With(MakeNode("Split", {"x"}, {"y", "z"}), "axis", 3), "split", Dims{2, 5})},
      {11, With(Unary("Dropout"), "ratio", 0.3)},
      {10, Unary("Clip")},
      {10, With(Unary("Clip"), "max", 0.5)},
      {10, With(With(Unary("Clip"), "min", -0.25), "max", 0.5)},
      {10, With(With(Unary("Pad"), "pads", pads), "value", 1.5)},
      {10, With(With(Unary("Pad"), "pads", pads), "mode", "reflect")},
      {9, slice},
      {9, With(slice, "axes", Dims{3, 2})},
      {9, With(MakeNode("TopK", {"x"}, {"y", "z"}), "k", 2)},
  };
  for (const auto& [last, node] : nodes_and_last_opsets) {
    for (const int opset : {7, last}) ExpectSameAfterUpgrade(ModelOf(opset, {node}));
  }
}

TEST(Upgrade, KeepsSoftmaxOverAllLaterAxes) {
  for (const char* type : {"Softmax", "LogSoftmax", "Hardmax"}) {
    ExpectSameAfterUpgrade(ModelOf(7, {Unary(type)}));
    for (const int axis : {0, 2, 3, -2}) {
      ExpectSameAfterUpgrade(ModelOf(12, {With(Unary(type), "axis", axis)}));
    }
  }
}

TEST(Upgrade, LeavesSoftmaxOneNodeOnTheLastAxis) {
  const auto nodes = [](int axis, const std::map<std::string, int>& ranks) {
    const Model old = ModelOf(11, {With(Unary("Softmax"), "axis", axis)});
    return ExpectSameAfterUpgrade(old, ranks).proto.graph().node_size();
  };
  EXPECT_EQ(nodes(-1, {}), 1);
  EXPECT_EQ(nodes(3, {{"x", 4}}), 1);
  EXPECT_EQ(nodes(2, {{"x", 4}}), 4);
}

TEST(Upgrade, ResizesToTheSamePixels) {
  for (const char* mode : {"nearest", "linear"}) {
    const std::vector<float> larger{1, 1, 2, 1.5};
    ExpectSameAfterUpgrade(
        ModelOf(7, {With(With(Unary("Upsample"), "mode", mode), "scales", larger)}));
    const auto by_scales = [&](const char* type) {
      return With(MakeNode(type, {"x", "s"}, {"y"}), "mode", mode);
    };
    ExpectSameAfterUpgrade(ModelOf(9, {by_scales("Upsample")}, {{"s", FloatList(larger)}}));
    for (const std::vector<float>& scales : {larger, {1, 1, 0.6, 0.4}, {1, 1, 0.7, 2.5}}) {
      ExpectSameAfterUpgrade(ModelOf(10, {by_scales("Resize")}, {{"s", FloatList(scales)}}));
    }
  }
  const NodeProto by_sizes = With(With(MakeNode("Resize", {"x", "none", "none", "sizes"}, {"y"}),
                                       "coordinate_transformation_mode", "tf_half_pixel_for_nn"),
                                  "nearest_mode", "floor");
  ExpectSameAfterUpgrade(
      ModelOf(11, {by_sizes}, {{"none", FloatList({})}, {"sizes", Int64List({1, 3, 15, 4})}}));
}

TEST(Upgrade, RestatesRetiredOperators) {
  const NodeProto scaler = With(Unary("ImageScaler"), "bias", std::vector<float>{1, 2, 3});
  ExpectSameAfterUpgrade(ModelOf(8, {With(scaler, "scale", 0.5)}));
  ExpectSameAfterUpgrade(ModelOf(8, {With(Unary("Scale"), "scale", 3.0)}));
  for (const char* type : {"Affine", "ScaledTanh", "ParametricSoftplus"}) {
    ExpectSameAfterUpgrade(ModelOf(8, {With(With(Unary(type), "alpha", 2.0), "beta", 0.5)}));
  }
  const NodeProto crop = With(Unary("Crop"), "border", Dims{1, 2, 0, 1});
  ExpectSameAfterUpgrade(ModelOf(8, {crop}));
  ExpectSameAfterUpgrade(ModelOf(8, {With(crop, "scale", Dims{2, 3})}));
  ExpectSameAfterUpgrade(ModelOf(9, {MakeNode("DynamicSlice", {"x", "a", "b", "b"}, {"y"})},
                                 {{"a", Int64List({1})}, {"b", Int64List({3})}}));
  ExpectSameAfterUpgrade(
      ModelOf(10, {With(MakeNode("Scatter", {"x", "at", "new"}, {"y"}), "axis", 2)},
              {{"at", Int64List({4}).Reshaped({1, 1, 1, 1})}, {"new", Normals({1, 1, 1, 1}, 1)}}));
}

TEST(Upgrade, NormalizesByChannelOrByElement) {
  for (const bool spatial : {true, false}) {
    const Dims dims = spatial ? Dims{3} : Dims{3, 6, 7};
    const Tensor variance = Normals(dims, 1);
    for (float& value : variance.floats()) value = 1 + value * value;
    const NodeProto node = MakeNode("BatchNormalization", {"x", "a", "b", "a", "v"}, {"y"});
    ExpectSameAfterUpgrade(
        ModelOf(7, {With(node, "spatial", spatial)},
                {{"a", Normals(dims, 2)}, {"b", Normals(dims, 3)}, {"v", variance}}));
  }
}

TEST(Upgrade, GivesBoundsTheTypeOfTheirTensor) {
  Model model = ModelOf(9, {With(MakeNode("Cast", {"x"}, {"half"}), "to", +TensorProto::FLOAT16),
                            With(MakeNode("Clip", {"half"}, {"clipped"}), "min", 0.0),
                            With(MakeNode("Cast", {"clipped"}, {"y"}), "to", +TensorProto::FLOAT)});
  *model.proto.mutable_graph()->add_value_info() = MakeValueInfo("half", DataType::kFloat16);
  UpgradeTo13(model);
  EXPECT_THAT(ValuesOf(Session(model).Run({{"x", FloatList({-1, 2})}})[0]),
              testing::ElementsAre(0, 2));
}

TEST(Upgrade, ReachesSubgraphsAndKeepsNames) {
  NodeProto softmax = MakeNode("Softmax", {"y_axes"}, {"inner"});
  softmax.set_name("attention");
  const GraphProto branch =
      GraphOf({With(MakeNode("Squeeze", {"x"}, {"y_axes"}), "axes", Dims{0}), softmax});
  const Model upgraded = ExpectSameAfterUpgrade(ModelOf(
      9, {IfNode("yes", branch, "z"), With(MakeNode("Unsqueeze", {"z"}, {"y"}), "axes", Dims{0})},
      {{"yes", True()}}));
  const GraphProto& restated = *Subgraphs(upgraded.proto.graph().node(0))[0];
  EXPECT_EQ(restated.node(3).name(), "attention");
  EXPECT_EQ(restated.node(4).output(0), "inner");
  EXPECT_FALSE(upgraded.weights.contains("y_axes"));
}

TEST(Upgrade, ChangesNothingInANewModelOrOneThatItRefuses) {
  Model current = ModelOf(13, {Unary("Softmax")});
  Model masked = ModelOf(9, {Unary("Softmax"), MakeNode("Dropout", {"y"}, {"z", "mask"})});
  Model ancient = ModelOf(6, {Unary("Relu")});
  const std::string before = FileOf(current) + FileOf(masked);
  UpgradeTo13(current);
  EXPECT_ERROR(UpgradeTo13(masked), "the Dropout of opset 9 that writes \"z\" cannot be restated");
  EXPECT_ERROR(UpgradeTo13(ancient), "has opset 6");
  EXPECT_EQ(FileOf(current) + FileOf(masked), before);
}

}  // namespace
}  // namespace quantscope::convert::onnx
