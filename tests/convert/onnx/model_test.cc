#include "convert/onnx/model.h"

#include "tests/convert/onnx/small_models.h"
#include "tests/support/files.h"

namespace quantscope::convert::onnx {
namespace {

TEST(ModelFile, RoundTripsWithTheSameBytes) {
  Model model = Layer();
  TensorProto& words = *model.proto.mutable_graph()->add_initializer();
  words.set_name("words");
  words.set_data_type(TensorProto::STRING);
  words.add_string_data("kept");
  const std::string bytes = FileOf(model);

  const Model read = ParseModel(bytes);
  EXPECT_EQ(read.file_bytes, bytes.size());
  EXPECT_EQ(Opset(read), 13);
  EXPECT_EQ(ValuesOf(read.weights.at("w")), ValuesOf(model.weights.at("w")));
  ASSERT_EQ(read.proto.graph().initializer_size(), 1);
  EXPECT_EQ(read.proto.graph().initializer(0).name(), "words");
  EXPECT_EQ(FileOf(read), bytes);
}

TEST(ModelFile, KeepsFieldsThatItDoesNotKnow) {
  const std::string field_100 = "\xA2\x06\x05later";
  EXPECT_THAT(FileOf(ParseModel(FileOf(Layer()) + field_100)), testing::EndsWith(field_100));
}

TEST(ModelFile, OfVersion3ListsItsWeightsAsInputsOnlyOnDisk) {
  Model model = ParseModel(FileOf(Layer(7)));
  ASSERT_EQ(model.proto.ir_version(), 3);
  EXPECT_EQ(model.proto.graph().input_size(), 1);

  model.weights = {{"other", Int64List({1, 2})}};
  ModelProto written;
  ASSERT_TRUE(written.ParseFromString(FileOf(model)));
  ASSERT_EQ(written.graph().input_size(), 2);
  const Input listed = Declared(written.graph().input(1));
  EXPECT_EQ(listed.name, "other");
  EXPECT_EQ(listed.type, DataType::kInt64);
  EXPECT_EQ(listed.dims, Dims{2});
}

TEST(ModelFile, DeclaresInputsWithOpenAxesAndRanks) {
  Model model = Layer();
  ValueInfoProto& ids = *model.proto.mutable_graph()->add_input() =
      MakeValueInfo("ids", DataType::kInt64, Dims{-1, 7, -1});
  ids.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param("n");
  *model.proto.mutable_graph()->add_input() = MakeValueInfo("w", DataType::kFloat32);

  const std::vector<Input> inputs = InputsOf(model);
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_EQ(inputs[0].dims, std::nullopt);
  EXPECT_EQ(inputs[1].type, DataType::kInt64);
  EXPECT_EQ(inputs[1].dims, (Dims{-1, 7, -1}));
}

TEST(ModelFile, IsRefusedByNameWhereverItIsCutOff) {
  const ScratchFolder folder;
  const std::string bytes = FileOf(ModelOf(13, {MakeNode("Relu", {"x"}, {"y"})}));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_ERROR(ParseModel(bytes.substr(0, size)), "is not an ONNX model, or is cut off");
  }
  WriteFile(folder / "page.onnx", "<html>Not found</html>");
  EXPECT_ERROR(ReadModel(folder / "page.onnx"), "page.onnx is not an ONNX model");
  EXPECT_ERROR(ReadModel(folder / "absent.onnx"), "absent.onnx: No such file");
}

TEST(ModelFile, IsRefusedIfAWeightDoesNotFitItsShape) {
  const ScratchFolder folder;
  const auto read_with_rows = [&](int64_t rows) {
    ModelProto proto = WithWeights(Layer(), SetElements);
    proto.mutable_graph()->mutable_initializer(0)->set_dims(0, rows);
    WriteFile(folder / "m.onnx", proto.SerializeAsString());
    ReadModel(folder / "m.onnx");
  };
  EXPECT_ERROR(read_with_rows(33), "m.onnx: tensor \"w\" has 2048 bytes, but its shape [33, 16]");
  EXPECT_ERROR(read_with_rows(-32), "impossible shape");
  EXPECT_ERROR(read_with_rows(int64_t{1} << 62), "impossible shape");
}

}  // namespace
}  // namespace quantscope::convert::onnx
