#include "convert/onnx/model.h"

#include "convert/onnx/external_data.h"
#include "convert/onnx/nodes.h"
#include "quant/fail.h"
#include "quant/file.h"

namespace quantscope::convert::onnx {
namespace {

Model Parse(std::string_view bytes, std::string source) {
  Model model{.source = std::move(source), .file_bytes = bytes.size()};
  if (bytes.size() > kLargestProto ||
      !model.proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !model.proto.has_graph() || model.proto.opset_import().empty()) {
    Fail("{} is not an ONNX model, or is cut off", model.source);
  }
  return model;
}

void TakeWeights(Model& model, ExternalData& external) {
  GraphProto& graph = *model.proto.mutable_graph();
  DropInitializersFromInputs(graph);
  google::protobuf::RepeatedPtrField<TensorProto> others;
  for (TensorProto& slot : *graph.mutable_initializer()) {
    TensorProto initializer = std::move(slot);  // Frees each one's bytes as soon as they are read.
    if (FromOnnxType(initializer.data_type()) == DataType::kOpaque) {
      *others.Add() = std::move(initializer);
    } else {
      model.weights[initializer.name()] =
          IsExternal(initializer) ? external.Read(initializer) : ToTensor(initializer);
    }
  }
  graph.mutable_initializer()->Swap(&others);
}

Model Load(Model model, ExternalData external) {
  try {
    TakeWeights(model, external);
    ForEachTensor(model.proto, [&](TensorProto& tensor) {
      if (IsExternal(tensor)) external.MoveInside(tensor);
    });
  } catch (const Error& error) {
    Fail("{}: {}", model.source, error.what());
  }
  model.file_bytes += external.file_bytes();
  return model;
}

}  // namespace

Model ReadModel(const std::filesystem::path& path) {
  Model model = Parse(ReadFile(path, kLargestProto), path.string());
  return Load(std::move(model), ExternalData(path));
}

Model ParseModel(std::string_view bytes) { return Load(Parse(bytes, "the model"), ExternalData()); }

ModelProto WithWeights(const Model& model, const StoreWeight& store) {
  ModelProto proto = model.proto;
  GraphProto& graph = *proto.mutable_graph();
  for (const auto& [name, weight] : model.weights) {
    store(weight, *graph.add_initializer() = HeaderOf(weight, name));
  }
  if (proto.ir_version() < kFirstVersionWithConstants) {
    DropInitializersFromInputs(graph);
    for (const TensorProto& initializer : graph.initializer()) {
      ValueInfoProto& input = *graph.add_input() = MakeValueInfo(
          initializer.name(), {}, Dims(initializer.dims().begin(), initializer.dims().end()));
      input.mutable_type()->mutable_tensor_type()->set_elem_type(initializer.data_type());
    }
  }
  return proto;
}

std::string BytesOf(const ModelProto& proto, std::string_view source) {
  if (proto.ByteSizeLong() > kLargestProto) {
    Fail("{} holds over 2 GB apart from the plain weights of its main graph", source);
  }
  return proto.SerializeAsString();
}

std::vector<std::pair<std::string, std::string>> Serialize(const Model& model,
                                                           const std::string& file_name,
                                                           size_t limit) {
  // Weights that go outside are never copied into the message, so its size is worked out first.
  constexpr size_t kFramingBytes = 16;  // Tags and lengths that a weight's elements add, at most.
  size_t size = 0;
  const ModelProto bare = WithWeights(
      model, [&](const Tensor& weight, TensorProto&) { size += weight.bytes() + kFramingBytes; });
  size += bare.ByteSizeLong();

  std::vector<std::pair<std::string, std::string>> files;
  if (size <= limit) {
    files.emplace_back(file_name, BytesOf(WithWeights(model, SetElements), model.source));
    return files;
  }
  DataFile data(file_name + ".data", size + model.weights.size() * DataFile::kAlignment);
  ModelProto proto = WithWeights(model, [&](const Tensor& weight, TensorProto& initializer) {
    if (StaysInside(weight)) return SetElements(weight, initializer);
    data.Append({weight.data<char>(), weight.bytes()}, initializer);
  });
  ForEachTensor(proto, [&](TensorProto& tensor) {
    const std::string& elements = tensor.raw_data();
    if (!StaysInside(FromOnnxType(tensor.data_type()), elements.size()))
      data.Append(elements, tensor);
  });
  files.emplace_back(file_name, BytesOf(proto, model.source));
  files.push_back(std::move(data).Finish());
  return files;
}

int Opset(const Model& model) {
  for (const OperatorSetIdProto& opset : model.proto.opset_import()) {
    if (IsStandardDomain(opset.domain())) return static_cast<int>(opset.version());
  }
  return 0;
}

Input Declared(const ValueInfoProto& value) {
  const TypeProto::Tensor& type = value.type().tensor_type();
  Input input{value.name(), FromOnnxType(type.elem_type())};
  if (type.has_shape()) {
    input.dims.emplace();
    for (const TensorShapeProto::Dimension& dim : type.shape().dim()) {
      input.dims->push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1);
    }
  }
  return input;
}

std::vector<Input> InputsOf(const Model& model) {
  std::vector<Input> inputs;
  for (const ValueInfoProto& input : model.proto.graph().input()) {
    if (!model.weights.contains(input.name())) inputs.push_back(Declared(input));
  }
  return inputs;
}

}  // namespace quantscope::convert::onnx
