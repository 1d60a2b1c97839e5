#include "convert/onnx/session.h"

#include <thread>

#include "tests/convert/onnx/small_models.h"
#include "tests/support/files.h"

namespace quantscope::convert::onnx {
namespace {

using testing::ElementsAre;

// Runs a node in a session of its own, which is gone by the time that the result is used.
Tensor RunAlone(const NodeProto& node, const Batch& inputs, int opset = 15) {
  Model model = MakeModel(opset);
  *model.proto.mutable_graph() = GraphOf({node});
  OperatorSetIdProto& classical = *model.proto.add_opset_import();
  classical.set_domain("ai.onnx.ml");
  classical.set_version(1);
  for (const auto& [name, tensor] : inputs) {
    ValueInfoProto& input = *model.proto.mutable_graph()->add_input();
    input.set_name(name);
    DescribeValue(tensor, input);
  }
  return Session(model, false).Run(inputs).at(0);
}

Tensor CastAlone(const Tensor& tensor, int code) {
  return RunAlone(With(MakeNode("Cast", {"x"}, {"y"}), "to", code), {{"x", tensor}}, 21);
}

TEST(Sessions, UseLargeWeightsOfAModelThatIsGone) {
  Tensor row = Tensor::Zeros({1, 32});
  row.floats()[3] = 1;
  for (const int opset : {7, 13}) {
    for (const bool optimize : {false, true}) {
      Model model = Layer(opset);
      model.weights["unused"] = Normals({1000});
      Session session(std::exchange(model, {}), optimize);
      EXPECT_EQ(ValuesOf(session.Run({{"x", row}}).at(0)),
                ValuesOf(Layer().weights.at("w").Rows(3, 1)));
    }
  }
}

TEST(Sessions, LetSubgraphsReadLargeWeights) {
  Model model = Layer();
  const Batch batch{{"x", Normals({2, 32})}, {"yes", True()}};
  const Tensor expected = Session(model).Run(batch).at(0);
  GraphProto& graph = *model.proto.mutable_graph();
  *graph.mutable_node(0) = IfNode("yes", GraphOf({MakeNode("MatMul", {"x", "w"}, {"z"})}), "y");
  *graph.add_input() = MakeValueInfo("yes", DataType::kBool);
  EXPECT_EQ(ValuesOf(Session(model).Run(batch).at(0)), ValuesOf(expected));
}

TEST(Sessions, InferShapesFromLongListsOfSizes) {
  NodeProto split = MakeNode("Split", {"x", "sizes"}, {});
  for (int part = 0; part < 200; ++part) split.add_output("part" + std::to_string(part));
  Model model = ModelOf(13, {split}, {{"sizes", Int64List(Dims(200, 2))}});
  EXPECT_EQ(Session(model).InferredOutputs().at(0).dims, std::nullopt);
  *model.proto.mutable_graph()->mutable_input(0) =
      MakeValueInfo("x", DataType::kFloat32, Dims{400, -1});
  EXPECT_EQ(Session(model).InferredOutputs().at(199).dims, (Dims{2, -1}));
}

TEST(Sessions, GiveOutputsInOrderThatOutliveTheInputs) {
  Model model = ModelOf(13, {MakeNode("Identity", {"x"}, {"y"})}, {{"w", Normals({500}, 1)}});
  for (const char* name : {"x", "w"}) model.proto.mutable_graph()->add_output()->set_name(name);
  const std::vector<Tensor> outputs = Session(model).Run({{"x", Normals({500})}});
  model = {};
  const Tensor in_the_freed_memory = Tensor::Zeros({500});
  ASSERT_EQ(outputs.size(), 3);
  EXPECT_EQ(ValuesOf(outputs[0]), ValuesOf(Normals({500})));
  EXPECT_EQ(ValuesOf(outputs[1]), ValuesOf(Normals({500})));
  EXPECT_EQ(ValuesOf(outputs[2]), ValuesOf(Normals({500}, 1)));
}

TEST(Sessions, TakeScalarsAndEmptyTensors) {
  const NodeProto negate = MakeNode("Neg", {"x"}, {"y"});
  EXPECT_THAT(ValuesOf(RunAlone(negate, {{"x", FloatScalar(2)}})), ElementsAre(-2));
  const Tensor empty = RunAlone(negate, {{"x", Normals({0, 3})}});
  EXPECT_TRUE(empty.defined());
  EXPECT_EQ(empty.dims(), (Dims{0, 3}));
}

TEST(Sessions, RunOnSeveralThreadsAtOnce) {
  Session session(Layer());
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < 4; ++seed) {
    const Batch batch{{"x", Normals({seed + 1, 32}, seed)}};
    threads.emplace_back([&session, batch, expected = ValuesOf(session.Run(batch)[0])] {
      for (int run = 0; run < 200; ++run) EXPECT_EQ(ValuesOf(session.Run(batch)[0]), expected);
    });
  }
}

TEST(Sessions, PassStringsAndNarrowNumbersToEachOther) {
  constexpr int kFloat8 = 17;
  constexpr int kInt4 = 22;
  for (const int code : {int{TensorProto::STRING}, kFloat8, kInt4}) {
    const Tensor opaque = CastAlone(FloatList({1, -2, 3}), code);
    EXPECT_TRUE(opaque.is_opaque());
    EXPECT_THAT(ValuesOf(CastAlone(opaque, TensorProto::FLOAT)), ElementsAre(1, -2, 3));
  }
}

TEST(Sessions, PassSequencesAndOptionalsToEachOther) {
  const Tensor sequence =
      RunAlone(MakeNode("SequenceConstruct", {"x", "x"}, {"y"}), {{"x", FloatList({1, 2})}});
  const NodeProto join = With(MakeNode("ConcatFromSequence", {"x"}, {"y"}), "axis", 0);
  EXPECT_THAT(ValuesOf(RunAlone(join, {{"x", sequence}})), ElementsAre(1, 2, 1, 2));

  const Tensor some = RunAlone(MakeNode("Optional", {"x"}, {"y"}), {{"x", FloatScalar(4)}});
  EXPECT_EQ(RunAlone(MakeNode("OptionalGetElement", {"x"}, {"y"}), {{"x", some}}).At(0), 4);
  NodeProto make_none = MakeNode("Optional", {}, {"y"});
  *NewAttribute(make_none, "type", AttributeProto::TYPE_PROTO).mutable_tp() =
      MakeValueInfo("", DataType::kFloat32).type();
  const Tensor none = RunAlone(make_none, {});
  EXPECT_EQ(RunAlone(MakeNode("OptionalHasElement", {"x"}, {"y"}), {{"x", none}}).At(0), 0);
}

TEST(Sessions, DescribeASequenceOfMaps) {
  NodeProto zip = With(MakeNode("ZipMap", {"x"}, {"y"}), "classlabels_int64s", Dims{4, 5});
  zip.set_domain("ai.onnx.ml");
  ValueInfoProto value;
  DescribeValue(RunAlone(zip, {{"x", Normals({3, 2})}}), value);
  EXPECT_EQ(value.type().sequence_type().elem_type().map_type().key_type(), TensorProto::INT64);
}

TEST(Sessions, RejectInputsInOneTidyLineAndPrintNothing) {
  const auto rejection = [](const Model& model, const Batch& batch) -> std::string {
    try {
      Session(model).Run(batch);
    } catch (const InputsRejected& error) {
      return error.what();
    }
    return "";
  };
  const Model reshape =
      ModelOf(13, {MakeNode("Reshape", {"x", "shape"}, {"y"})}, {{"shape", Int64List({5})}});
  const Model add = ModelOf(13, {MakeNode("Add", {"x", "w"}, {"y"})}, {{"w", Normals({5})}});
  const Batch batch{{"x", Normals({2, 3})}};
  const std::string printed = StderrOf([&] {
    EXPECT_EQ(rejection(Layer(), {}), "the input x is missing");
    EXPECT_EQ(rejection(Layer(), batch), "MatMul: MatMul dimension mismatch");
    EXPECT_THAT(rejection(reshape, batch), testing::StartsWith("Reshape: The input tensor cannot"));
    EXPECT_THAT(rejection(add, batch), testing::StartsWith("Add: Attempting to broadcast"));
    EXPECT_THAT(rejection(add, {{"x", Int64List({1})}}), testing::HasSubstr("tensor(int64)"));
  });
  EXPECT_EQ(printed, "");
}

TEST(Sessions, NameAModelThatCannotBeLoaded) {
  Model unknown = ModelOf(13, {MakeNode("Wobble", {"x"}, {"y"})});
  unknown.source = "net.onnx";
  EXPECT_ERROR(Session{unknown}, "ONNX Runtime cannot load net.onnx: ");
  EXPECT_ERROR(Session{unknown}, "Wobble");
  EXPECT_ERROR(Session{Layer(900)}, "cannot load the model: ONNX Runtime only *guarantees*");
  Model future = Layer();
  future.proto.set_ir_version(900);
  EXPECT_ERROR(Session{future}, "cannot load the model: Unsupported model IR version: 900");
}

}  // namespace
}  // namespace quantscope::convert::onnx
