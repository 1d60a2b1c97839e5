// An ONNX model in memory, and its files. Every failure throws an Error that names the file.
#pragma once

#include <climits>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/graph/tensor.h"
#include "convert/onnx/format.pb.h"

namespace quantscope::convert::onnx {

// Protobuf cannot hold a larger message.
inline constexpr size_t kLargestProto = INT_MAX;
// Before this version of the format, every initializer had to be an input too.
inline constexpr int64_t kFirstVersionWithConstants = 4;

// No initializer of the main graph is listed among its inputs, so weights may be added and dropped
// freely. An input that had a default value has become a constant.
struct Model {
  ModelProto proto;  // Refers to no external data.
  // The main graph's initializers of the types that DataType has. The others stay in `proto`.
  std::map<std::string, Tensor> weights;
  std::string source = "the model";  // Names it in messages.
  size_t file_bytes = 0;             // Its size as it was given, external data included.
};

// External data is read only from the model's own folder.
Model ReadModel(const std::filesystem::path& path);
// Refuses a model with external data.
Model ParseModel(std::string_view bytes);

// The name and bytes of each file: the model, and `<file_name>.data` if one file would pass
// `limit`.
std::vector<std::pair<std::string, std::string>> Serialize(const Model& model,
                                                           const std::string& file_name,
                                                           size_t limit = kLargestProto);

// Given an initializer with its name, type and shape, it stores the elements there or elsewhere.
using StoreWeight = std::function<void(const Tensor& weight, TensorProto& initializer)>;

// The model's message with its weights put back.
ModelProto WithWeights(const Model& model, const StoreWeight& store);
// Its bytes. `source` names it if it is too large.
std::string BytesOf(const ModelProto& proto, std::string_view source);

// The version of the standard operators, or 0 if the model imports none.
int Opset(const Model& model);

struct Input {
  std::string name;
  DataType type = DataType::kOpaque;
  std::optional<Dims> dims;  // An open axis is -1. Nothing if even the rank is open.
};

// What is declared of an input, or of any other value.
Input Declared(const ValueInfoProto& value);
std::vector<Input> InputsOf(const Model& model);

}  // namespace quantscope::convert::onnx
