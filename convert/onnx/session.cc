#include "convert/onnx/session.h"

#include <onnxruntime_cxx_api.h>

#include "convert/onnx/external_data.h"
#include "convert/onnx/nodes.h"
#include "convert/onnx/ort_message.h"
#include "quant/fail.h"

namespace quantscope::convert::onnx {
namespace {

// What an opaque Tensor points to. The type is kept, because an optional does not know its own.
struct OpaqueValue {
  Ort::Value value;
  TypeProto type;
};

struct Output {
  std::string name;
  TypeProto type;
};

// It is never destroyed, since sessions and their results may live until the process ends.
const Ort::Env& Environment() {
  static const Ort::Env* const environment = [] {
    auto* created = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "quantscope");
    created->DisableTelemetryEvents();
    return created;
  }();
  return *environment;
}

Ort::SessionOptions LightOptions(bool optimize) {
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL)
      .SetIntraOpNumThreads(1)
      .SetInterOpNumThreads(1)
      .DisableCpuMemArena()
      .DisableMemPattern()
      .SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL)
      .AddConfigEntry("session.load_model_format", "ONNX");
  return options;
}

Ort::Value ViewOf(const Tensor& tensor) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(
      memory, tensor.data(), tensor.bytes(), tensor.dims().data(), tensor.dims().size(),
      static_cast<ONNXTensorElementDataType>(ToOnnxType(tensor.type())));
}

TypeProto TypeOf(const Ort::ConstTypeInfo& info) {
  TypeProto type;
  switch (info.GetONNXType()) {
    case ONNX_TYPE_TENSOR:
      type.mutable_tensor_type()->set_elem_type(info.GetTensorTypeAndShapeInfo().GetElementType());
      break;
    case ONNX_TYPE_SPARSETENSOR:
      type.mutable_sparse_tensor_type()->set_elem_type(
          info.GetTensorTypeAndShapeInfo().GetElementType());
      break;
    case ONNX_TYPE_SEQUENCE:
      *type.mutable_sequence_type()->mutable_elem_type() =
          TypeOf(info.GetSequenceTypeInfo().GetSequenceElementType().GetConst());
      break;
    case ONNX_TYPE_MAP:
      type.mutable_map_type()->set_key_type(info.GetMapTypeInfo().GetMapKeyType());
      *type.mutable_map_type()->mutable_value_type() =
          TypeOf(info.GetMapTypeInfo().GetMapValueType().GetConst());
      break;
    case ONNX_TYPE_OPTIONAL:
      *type.mutable_optional_type()->mutable_elem_type() =
          TypeOf(info.GetOptionalTypeInfo().GetOptionalElementType().GetConst());
      break;
    default:
      break;
  }
  return type;
}

Tensor Adopt(Ort::Value value, const TypeProto& type) {
  const DataType element = FromOnnxType(type.tensor_type().elem_type());
  Dims dims = type.has_tensor_type() ? value.GetTensorTypeAndShapeInfo().GetShape() : Dims();
  if (element == DataType::kOpaque) {
    return {element, std::move(dims), std::make_shared<OpaqueValue>(std::move(value), type)};
  }
  const auto owner = std::make_shared<Ort::Value>(std::move(value));
  return {element, std::move(dims), {owner, owner->GetTensorMutableRawData()}};
}

}  // namespace

struct Session::State {
  std::vector<Tensor> weights;  // ONNX Runtime may go on reading them where they are.
  Ort::Session session{nullptr};
  std::vector<std::string> inputs;
  std::vector<Output> outputs;
};

Session::Session(const Model& model, bool optimize) : state_(std::make_unique<State>()) {
  try {
    const Ort::Env& environment = Environment();
    // ONNX Runtime drops a weight that nothing reads, and then refuses to be handed its elements.
    const std::unordered_set<std::string> used = NamesRead(model.proto.graph());
    std::vector<std::string> names;
    std::vector<Ort::Value> values;
    const ModelProto proto = WithWeights(model, [&](const Tensor& weight, TensorProto& stub) {
      if (StaysInside(weight)) return SetElements(weight, stub);
      SetExternal(stub, "memory", 0, weight.bytes());
      if (!used.contains(stub.name())) return;
      names.push_back(stub.name());
      values.push_back(ViewOf(weight));
      state_->weights.push_back(weight);
    });
    Ort::SessionOptions options = LightOptions(optimize);
    if (!names.empty()) options.AddExternalInitializers(names, values);
    const std::string bytes = BytesOf(proto, model.source);
    state_->session = Ort::Session(environment, bytes.data(), bytes.size(), options);

    state_->inputs = state_->session.GetInputNames();
    for (std::string& name : state_->session.GetOutputNames()) {
      const Ort::TypeInfo type = state_->session.GetOutputTypeInfo(state_->outputs.size());
      state_->outputs.push_back({std::move(name), TypeOf(type.GetConst())});
    }
  } catch (const Ort::Exception& error) {
    Fail("ONNX Runtime cannot load {}: {}", model.source, TidyMessage(error.what()));
  }
}

Session::~Session() = default;

std::vector<Tensor> Session::Run(const Batch& batch) {
  try {
    std::vector<const char*> input_names;
    std::vector<const OrtValue*> inputs;
    std::vector<Ort::Value> views;
    for (const std::string& name : state_->inputs) {
      const auto given = batch.find(name);
      if (given == batch.end() || !given->second.defined()) {
        throw InputsRejected(fmt::format("the input {} is missing", name));
      }
      const Tensor& tensor = given->second;
      // An empty optional is given by leaving it out.
      if (tensor.is_opaque() && !tensor.data<OpaqueValue>()->value.HasValue()) continue;
      input_names.push_back(name.c_str());
      inputs.push_back(tensor.is_opaque() ? tensor.data<OpaqueValue>()->value
                                          : views.emplace_back(ViewOf(tensor)));
    }

    std::vector<const char*> output_names;
    output_names.reserve(state_->outputs.size());
    for (const Output& output : state_->outputs) output_names.push_back(output.name.c_str());
    std::vector<OrtValue*> results(output_names.size());
    Ort::ThrowOnError(Ort::GetApi().Run(state_->session, nullptr, input_names.data(), inputs.data(),
                                        inputs.size(), output_names.data(), results.size(),
                                        results.data()));
    std::vector<Ort::Value> owned(results.begin(), results.end());

    std::vector<Tensor> tensors;
    tensors.reserve(owned.size());
    for (const auto& [name, type] : state_->outputs) {
      // An input that is also an output comes back as a view, which would not keep it alive.
      if (std::ranges::contains(state_->inputs, name)) {
        tensors.push_back(batch.at(name));
      } else {
        tensors.push_back(Adopt(std::move(owned[tensors.size()]), type));
      }
    }
    return tensors;
  } catch (const Ort::Exception& error) {
    throw InputsRejected(TidyMessage(error.what()));
  }
}

std::vector<Input> Session::InferredOutputs() const {
  std::vector<Input> outputs;
  for (const auto& [name, type] : state_->outputs) {
    const Ort::TypeInfo info = state_->session.GetOutputTypeInfo(outputs.size());
    Input& output = outputs.emplace_back(name, FromOnnxType(type.tensor_type().elem_type()));
    if (type.has_tensor_type() && info.GetTensorTypeAndShapeInfo().HasShape()) {
      output.dims = info.GetTensorTypeAndShapeInfo().GetShape();
    }
  }
  return outputs;
}

void DescribeValue(const Tensor& tensor, ValueInfoProto& value) {
  *value.mutable_type() = tensor.is_opaque() ? tensor.data<OpaqueValue>()->type
                                             : MakeValueInfo("", tensor.type()).type();
}

}  // namespace quantscope::convert::onnx
