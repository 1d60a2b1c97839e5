// Tensors whose elements lie in a file beside the model.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "convert/graph/tensor.h"
#include "convert/onnx/format.pb.h"

namespace quantscope::convert::onnx {

// Whether shape inference may need the elements, which it reads only from inside the message.
inline bool StaysInside(DataType type, size_t bytes) {
  return bytes < (type == DataType::kInt64 ? 1 << 20 : 1 << 10);
}
inline bool StaysInside(const Tensor& tensor) { return StaysInside(tensor.type(), tensor.bytes()); }

inline bool IsExternal(const TensorProto& tensor) {
  return tensor.data_location() == TensorProto::EXTERNAL;
}

// Says where the tensor's elements are, and drops any that it holds.
void SetExternal(TensorProto& tensor, const std::string& location, size_t offset, size_t length);

// Reads the data files of one model. Its errors name the tensor, and leave the model to the caller.
class ExternalData {
 public:
  // For a model that came from no file, and so may have no external data.
  ExternalData() = default;
  explicit ExternalData(std::filesystem::path model_path) : model_path_(std::move(model_path)) {}

  // A tensor of a type that DataType has. Its memory is the mapped file where alignment allows.
  Tensor Read(const TensorProto& tensor);
  // Makes a tensor of any type hold its own elements.
  void MoveInside(TensorProto& tensor);

  // The size of the files that were used.
  size_t file_bytes() const;

 private:
  struct Bytes {
    std::shared_ptr<char> data;
    size_t size = 0;
  };

  Bytes Find(const TensorProto& tensor);
  std::filesystem::path Resolve(const std::string& location) const;
  const Bytes& Map(const std::filesystem::path& path);

  std::optional<std::filesystem::path> model_path_;
  std::map<std::filesystem::path, Bytes> files_;
};

// A data file that is being written.
class DataFile {
 public:
  // Each tensor starts on a page of its own, so that a runtime can map it.
  static constexpr size_t kAlignment = 4096;

  DataFile(std::string name, size_t expected_bytes);

  // Takes `elements`, which may be the tensor's own, and points the tensor to them.
  void Append(std::string_view elements, TensorProto& tensor);
  // Its name and bytes.
  std::pair<std::string, std::string> Finish() && { return {std::move(name_), std::move(bytes_)}; }

 private:
  std::string name_;
  std::string bytes_;
};

}  // namespace quantscope::convert::onnx
