#include "convert/onnx/nodes.h"

#include "tests/convert/onnx/small_models.h"
#include "tests/support/files.h"

namespace quantscope::convert::onnx {
namespace {

TEST(Attributes, AreReplacedAndFallBack) {
  NodeProto node = MakeNode("Any", {}, {});
  Set(node, "axis", 1);
  Set(node, "axis", -2);
  Set(node, "alpha", 0.5);
  Set(node, "mode", "edge");
  Set(node, "perm", {0, 1});
  EXPECT_EQ(node.attribute_size(), 4);
  EXPECT_EQ(GetInt(node, "axis", 0), -2);
  EXPECT_EQ(GetFloat(node, "alpha", 0), 0.5);
  EXPECT_EQ(GetString(node, "mode"), "edge");
  EXPECT_EQ(GetInts(node, "perm"), (Dims{0, 1}));
  EXPECT_EQ(GetInts(node, "absent", {7}), Dims{7});
}

TEST(TensorMessages, RoundTripInEveryType) {
  const Tensor bytes = Normals({12});
  for (int code = 0; code < static_cast<int>(DataType::kOpaque); ++code) {
    const Tensor tensor = Tensor::CopyOf(static_cast<DataType>(code), {2, 3}, bytes.data());
    const Tensor back = ToTensor(ToProto(tensor));
    EXPECT_EQ(Describe(back), Describe(tensor));
    EXPECT_EQ(std::memcmp(back.data(), tensor.data(), tensor.bytes()), 0);
  }
  EXPECT_EQ(FromOnnxType(TensorProto::STRING), DataType::kOpaque);
}

TEST(TensorMessages, HoldNarrowTypesInWideLists) {
  TensorProto proto;
  proto.set_data_type(TensorProto::INT8);
  proto.add_dims(2);
  proto.add_int32_data(-128);
  EXPECT_ERROR(ToTensor(proto), "has 1 elements");
  proto.add_int32_data(5);
  EXPECT_THAT(ValuesOf(ToTensor(proto)), testing::ElementsAre(-128, 5));
}

TEST(NestedGraphs, ReadOnlyWhatTheyDoNotDefineFromOutside) {
  GraphProto inner = GraphOf({MakeNode("Sum", {"far", "near", "own"}, {"deep"})});
  *inner.add_initializer() = ToProto(FloatScalar(1), "own");
  GraphProto outer = GraphOf({MakeNode("Clip", {"x", ""}, {"near"}), IfNode("flag", inner, "z")});
  outer.add_output()->set_name("passed");
  const NodeProto node = IfNode("condition", outer, "y");
  EXPECT_THAT(OuterReads(node), testing::ElementsAre("x", "flag", "far", "passed"));

  Names names(ModelOf(13, {node}, {{"w", FloatScalar(1)}}));
  EXPECT_EQ(names.Fresh("deep"), "deep_2");
  EXPECT_EQ(names.Fresh("deep"), "deep_3");
  EXPECT_EQ(names.Fresh("w"), "w_2");
  EXPECT_EQ(names.Fresh("new"), "new");
}

}  // namespace
}  // namespace quantscope::convert::onnx
