#include "convert/onnx/external_data.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "convert/onnx/tensors.h"
#include "quant/fail.h"

namespace quantscope::convert::onnx {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> Entry(const TensorProto& tensor, std::string_view key) {
  for (const StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

std::optional<size_t> NumberEntry(const TensorProto& tensor, std::string_view key) {
  const std::optional<std::string> text = Entry(tensor, key);
  if (!text) return std::nullopt;
  size_t number = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, number) != std::from_chars_result{end, std::errc()}) {
    Fail("tensor {:?} has the {} {:?}, which is not a number of bytes", tensor.name(), key, *text);
  }
  return number;
}

bool IsInside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

void SetExternal(TensorProto& tensor, const std::string& location, size_t offset, size_t length) {
  const auto add = [&](const char* key, const std::string& value) {
    StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  tensor.clear_raw_data();
  tensor.clear_external_data();
  tensor.set_data_location(TensorProto::EXTERNAL);
  add("location", location);
  add("offset", std::to_string(offset));
  add("length", std::to_string(length));
}

Tensor ExternalData::Read(const TensorProto& tensor) {
  const Bytes bytes = Find(tensor);
  const Tensor mapped(FromOnnxType(tensor.data_type()),
                      Dims(tensor.dims().begin(), tensor.dims().end()), bytes.data);
  const bool aligned = reinterpret_cast<uintptr_t>(mapped.data()) % Tensor::kAlignment == 0;
  return aligned ? mapped : mapped.Clone();
}

void ExternalData::MoveInside(TensorProto& tensor) {
  const Bytes bytes = Find(tensor);
  tensor.mutable_raw_data()->assign(bytes.data.get(), bytes.size);
  tensor.clear_external_data();
  tensor.clear_data_location();
}

size_t ExternalData::file_bytes() const {
  size_t total = 0;
  for (const auto& [path, bytes] : files_) total += bytes.size;
  return total;
}

ExternalData::Bytes ExternalData::Find(const TensorProto& tensor) {
  const std::string location = Entry(tensor, "location").value_or("");
  if (!model_path_) {
    Fail("tensor {:?} is in the data file {:?}, so give the model's path in place of its contents",
         tensor.name(), location);
  }
  const Bytes& file = Map(Resolve(location));
  const size_t offset = NumberEntry(tensor, "offset").value_or(0);
  const size_t available = file.size - std::min(offset, file.size);
  const std::optional<size_t> needed = BytesNeeded(tensor);
  const size_t length = NumberEntry(tensor, "length").value_or(needed.value_or(available));
  if (needed && length != *needed) {
    Fail("tensor {:?} has {} bytes in {:?}, but its shape needs {}", tensor.name(), length,
         location, *needed);
  }
  if (offset > file.size || length > available) {
    Fail("the data file {:?} is cut off: it has {} bytes, and tensor {:?} takes {} from {} on",
         location, file.size, tensor.name(), length, offset);
  }
  return {{file.data, file.data.get() + offset}, length};
}

fs::path ExternalData::Resolve(const std::string& location) const {
  const auto refuse = [&] { Fail("the data file {:?} is outside the model's folder", location); };
  const fs::path relative = location;
  if (relative.is_absolute() || std::ranges::contains(relative, "..")) refuse();

  const fs::path folder = fs::absolute(*model_path_).parent_path();
  std::error_code error;
  const fs::path path = fs::canonical(folder / relative, error);
  if (error) Fail("cannot read the data file {:?}: {}", location, error.message());
  // In a download cache the model and its data are both links into one folder of blobs.
  const bool beside_target = path.parent_path() == fs::canonical(*model_path_, error).parent_path();
  if (!beside_target && !IsInside(path, fs::canonical(folder))) refuse();
  if (!fs::is_regular_file(path, error)) Fail("the data file {:?} is not a file", location);
  return path;
}

const ExternalData::Bytes& ExternalData::Map(const fs::path& path) {
  if (const auto known = files_.find(path); known != files_.end()) return known->second;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const off_t size = file < 0 ? -1 : lseek(file, 0, SEEK_END);
  void* memory = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const int cause = errno;
  if (file >= 0) close(file);
  if (size < 0 || memory == MAP_FAILED) {
    Fail("cannot read the data file {}: {}", path.string(), std::generic_category().message(cause));
  }
  Bytes& bytes = files_[path];
  bytes.size = size;
  if (memory) bytes.data.reset(static_cast<char*>(memory), [size](char* at) { munmap(at, size); });
  return bytes;
}

DataFile::DataFile(std::string name, size_t expected_bytes) : name_(std::move(name)) {
  bytes_.reserve(expected_bytes);
}

void DataFile::Append(std::string_view elements, TensorProto& tensor) {
  const size_t offset = (bytes_.size() + kAlignment - 1) / kAlignment * kAlignment;
  bytes_.resize(offset);
  bytes_.append(elements);
  SetExternal(tensor, name_, offset, elements.size());
}

}  // namespace quantscope::convert::onnx
