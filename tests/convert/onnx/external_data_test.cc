#include "convert/onnx/external_data.h"

#include "convert/onnx/session.h"
#include "tests/convert/onnx/small_models.h"
#include "tests/support/files.h"

namespace quantscope::convert::onnx {
namespace {

namespace fs = std::filesystem;

class DataFiles : public testing::Test {
 protected:
  DataFiles() { fs::create_directory(folder_ / "model"); }

  std::string WeightBytes() const { return {weight_.data<char>(), weight_.bytes()}; }

  fs::path WriteModel(const std::string& location, size_t offset = 0, size_t length = 2048) const {
    const ModelProto proto = WithWeights(Layer(), [&](const Tensor&, TensorProto& initializer) {
      SetExternal(initializer, location, offset, length);
    });
    WriteFile(folder_ / "model/m.onnx", proto.SerializeAsString());
    return folder_ / "model/m.onnx";
  }

  const ScratchFolder folder_;
  const Tensor weight_ = Layer().weights.at("w");
};

TEST_F(DataFiles, AreWrittenPastTheLimitAndReadBackFromSubgraphsAndConstantsToo) {
  GraphProto branch = GraphOf({MakeNode("Add", {"sum", "inner"}, {"result"})});
  *branch.add_initializer() = ToProto(Normals({300}, 1), "inner");
  const Model model =
      ModelOf(13,
              {With(MakeNode("Constant", {}, {"c"}), "value", Normals({300}, 2)),
               MakeNode("Sum", {"x", "w", "c"}, {"sum"}), IfNode("yes", branch, "y")},
              {{"w", Normals({300}, 3)}, {"yes", True()}});
  const auto files = Serialize(model, "m.onnx", 4000);
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(files[1].first, "m.onnx.data");
  EXPECT_LT(files[0].second.size(), 1200);
  for (const auto& [name, bytes] : files) WriteFile(folder_ / name, bytes);

  const Model read = ReadModel(folder_ / "m.onnx");
  EXPECT_EQ(read.file_bytes, files[0].second.size() + files[1].second.size());
  EXPECT_EQ(FileOf(read), FileOf(model));
  const Batch batch{{"x", Normals({300})}};
  EXPECT_EQ(ValuesOf(Session(read, false).Run(batch)[0]),
            ValuesOf(Session(model, false).Run(batch)[0]));
  EXPECT_ERROR(ParseModel(files[0].second), "give the model's path");
}

TEST_F(DataFiles, GiveAlignedTensorsFromAnyOffset) {
  fs::create_directory(folder_ / "model/parts");
  WriteFile(folder_ / "model/parts/w.bin", "abc" + WeightBytes());
  const Tensor read = ReadModel(WriteModel("./parts/w.bin", 3)).weights.at("w");
  EXPECT_EQ(ValuesOf(read), ValuesOf(weight_));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(read.data()) % 64, 0);
}

TEST_F(DataFiles, MustExistAndHoldTheWholeTensor) {
  EXPECT_ERROR(ReadModel(WriteModel("w.bin")), "m.onnx: cannot read the data file \"w.bin\"");
  EXPECT_ERROR(ReadModel(WriteModel(".")), "is not a file");
  WriteFile(folder_ / "model/w.bin", "");
  EXPECT_ERROR(ReadModel(WriteModel("w.bin")), "is cut off");
  WriteFile(folder_ / "model/w.bin", WeightBytes());
  EXPECT_ERROR(ReadModel(WriteModel("w.bin", 1)), "is cut off");
  EXPECT_ERROR(ReadModel(WriteModel("w.bin", SIZE_MAX)), "is cut off");
  EXPECT_ERROR(ReadModel(WriteModel("w.bin", 0, 2044)), "has 2044 bytes");
}

TEST_F(DataFiles, MustBeInTheModelsFolder) {
  WriteFile(folder_ / "model.bin", WeightBytes());
  fs::create_symlink(folder_ / "model.bin", folder_ / "model/link.bin");
  fs::create_directory_symlink(folder_ / ".", folder_ / "model/up");
  for (const std::string location : {"../model.bin", "link.bin", "up/model.bin"}) {
    EXPECT_ERROR(ReadModel(WriteModel(location)), "outside the model's folder");
  }
  EXPECT_ERROR(ReadModel(WriteModel(folder_ / "model.bin")), "outside the model's folder");
}

TEST_F(DataFiles, MayBeLinksIntoTheSameFolderAsTheModel) {
  fs::create_directory(folder_ / "snapshot");
  WriteFile(folder_ / "model/0a1b", WeightBytes());
  fs::create_symlink(WriteModel("w.bin"), folder_ / "snapshot/m.onnx");
  fs::create_symlink("../model/0a1b", folder_ / "snapshot/w.bin");
  EXPECT_EQ(ValuesOf(ReadModel(folder_ / "snapshot/m.onnx").weights.at("w")), ValuesOf(weight_));
}

}  // namespace
}  // namespace quantscope::convert::onnx
