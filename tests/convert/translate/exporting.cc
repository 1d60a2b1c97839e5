#include "tests/convert/translate/exporting.h"

#include <sstream>

#include "caffe2/core/workspace.h"
#include "caffe2/utils/proto_utils.h"
#include "convert/onnx/session.h"
#include "observers/element_types.h"
#include "tests/convert/onnx/small_models.h"

namespace quantscope::convert::translate {
namespace {

void SetValue(::caffe2::Argument& argument, std::string text) {
  if (text[0] == '[') {
    std::ranges::replace_if(text, [](char c) { return c == '[' || c == ','; }, ' ');
    std::istringstream numbers(text);
    for (int64_t number = 0; numbers >> number;) argument.add_ints(number);
  } else if (std::isalpha(text[0]) != 0) {
    argument.set_s(text);
  } else if (text.find('.') != std::string::npos) {
    argument.set_f(std::stof(text));
  } else {
    argument.set_i(std::stoi(text));
  }
}

}  // namespace

::caffe2::NetDef ParseOperators(const std::string& lines) {
  ::caffe2::NetDef net;
  std::istringstream stream(lines);
  for (std::string line, word; std::getline(stream, line);) {
    std::ranges::replace(line, ':', ' ');
    std::istringstream words(line);
    if (!(words >> word)) continue;
    ::caffe2::OperatorDef& op = *net.add_op();
    op.set_type(word);
    while (words >> word && word != "->") op.add_input(word);
    while (words >> word) {
      const size_t equals = word.find('=');
      if (equals == std::string::npos) {
        op.add_output(word);
      } else {
        op.add_arg()->set_name(word.substr(0, equals));
        SetValue(*op.mutable_arg()->rbegin(), word.substr(equals + 1));
      }
    }
  }
  return net;
}

TestNet::TestNet(const std::string& operators, const std::map<std::string, Dims>& weights)
    : predict_net(ParseOperators(operators)) {
  for (const auto& [name, dims] : weights) {
    std::vector<float> values;
    const Tensor normals = onnx::Normals(dims, init_net.op_size() + 1);
    for (const float value : normals.floats()) {
      values.push_back(name.starts_with("var") ? 0.5F + value * value : value);
    }
    ::caffe2::OperatorDef& fill = *init_net.add_op() =
        ParseOperators("GivenTensorFill -> " + name).op(0);
    *fill.add_arg() = ::caffe2::MakeArgument("shape", dims);
    *fill.add_arg() = ::caffe2::MakeArgument("values", values);
  }
}

Exported TestNet::Export(const Batch& sample) const {
  return ToOnnx(init_net, predict_net, sample, outputs);
}

Batch TestNet::RunInCaffe2(const Batch& batch) const {
  ::caffe2::Workspace workspace;
  EXPECT_TRUE(workspace.RunNetOnce(init_net));
  for (const auto& [name, tensor] : batch) {
    ::caffe2::Tensor copy(tensor.dims(), ::caffe2::CPU);
    std::copy_n(
        tensor.data<char>(), tensor.bytes(),
        static_cast<char*>(copy.raw_mutable_data(*TypeMetaOf(*ToElementType(tensor.type())))));
    ::caffe2::BlobSetTensor(workspace.CreateBlob(name), std::move(copy));
  }
  EXPECT_TRUE(workspace.RunNetOnce(predict_net));
  Batch blobs;
  for (const std::string& name : workspace.Blobs()) {
    if (!::caffe2::BlobIsTensorType(*workspace.GetBlob(name), ::caffe2::CPU)) continue;
    const auto& tensor = workspace.GetBlob(name)->Get<::caffe2::Tensor>();
    const std::optional<ElementType> element = ElementTypeOf(tensor.dtype());
    if (!element) continue;
    blobs[name] = Tensor::CopyOf(tensor.IsType<bool>() ? DataType::kBool : ToDataType(*element),
                                 tensor.sizes().vec(), tensor.raw_data());
  }
  return blobs;
}

Exported TestNet::ExpectSameResults(const std::vector<Batch>& batches) const {
  SCOPED_TRACE(predict_net.ShortDebugString());
  Exported exported;
  try {
    exported = Export(batches.front());
    for (const bool optimize : {false, true}) {
      onnx::Session session(onnx::ParseModel(onnx::FileOf(exported.model)), optimize);
      for (const Batch& batch : batches) {
        const Batch expected = RunInCaffe2(batch);
        const std::vector<Tensor> actual = session.Run(batch);
        for (size_t index = 0; index < outputs.size(); ++index) {
          const Tensor& wanted = expected.at(outputs[index]);
          EXPECT_EQ(Describe(actual.at(index)), Describe(wanted));
          EXPECT_THAT(
              onnx::ValuesOf(actual[index]),
              testing::Pointwise(testing::NanSensitiveDoubleNear(2e-4), onnx::ValuesOf(wanted)));
        }
      }
    }
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
  }
  return exported;
}

Exported TestNet::ExpectSameOn(const std::vector<Dims>& shapes) const {
  std::vector<Batch> batches;
  batches.reserve(shapes.size());
  for (const Dims& dims : shapes) batches.push_back({{"x", onnx::Normals(dims)}});
  return ExpectSameResults(batches);
}

std::vector<std::string> NodeTypes(const Exported& exported) {
  std::vector<std::string> types;
  for (const onnx::NodeProto& node : exported.model.proto.graph().node()) {
    types.push_back(node.op_type());
  }
  return types;
}

}  // namespace quantscope::convert::translate
