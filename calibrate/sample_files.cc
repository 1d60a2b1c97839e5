#include "calibrate/sample_files.h"

#include <fnmatch.h>

#include "calibrate/array_file.h"
#include "observers/element_types.h"
#include "observers/net_layout.h"
#include "quant/fail.h"
#include "quant/limits.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> Expand(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    const auto before = std::ssize(files);
    for (const auto& entry : fs::directory_iterator(path)) {
      if (fnmatch("*.np[yz]", entry.path().filename().c_str(), FNM_CASEFOLD | FNM_PERIOD) == 0) {
        files.push_back(entry.path());
      }
    }
    if (std::ssize(files) == before) Fail("{} holds no .npy or .npz file", path.string());
    std::sort(files.begin() + before, files.end());
  }
  return files;
}

// 64, but fewer of large samples, whose activations would crowd memory, and more of tiny ones, on
// which a run's fixed cost would dominate.
int64_t DefaultBatchSize(size_t sample_bytes) {
  const size_t most = std::max<size_t>((size_t{2} << 20) / sample_bytes, 1);
  const size_t fewest = std::min<size_t>((size_t{16} << 10) / sample_bytes, 1024);
  return std::clamp<int64_t>(64, fewest, most);
}

caffe2::TypeMeta TensorType(const NpyReader& reader) {
  if (reader.header().is_bool) return caffe2::TypeMeta::Make<bool>();
  const std::optional<caffe2::TypeMeta> type = TypeMetaOf(reader.header().type);
  if (!type) Fail("{}: Caffe2 has no unsigned tensors of 32 or 64 bits", reader.name());
  return *type;
}

}  // namespace

SampleFiles::SampleFiles(const std::vector<fs::path>& paths, const Model& model, int64_t batch_size)
    : batch_size_(batch_size) {
  const std::vector<ExternalRead> reads = ExternalReads(model.predict_net);
  Part named_files;
  for (const fs::path& path : Expand(paths)) {
    const ArrayFile file = OpenArrays(path);
    const std::string& first = file.arrays.begin()->first;
    const bool named = std::ranges::count(reads, first, &ExternalRead::blob) != 0;
    if (!file.is_archive && named && std::ranges::count(named_files, first, &Source::input) == 0) {
      named_files.push_back({path, first, first});
    } else if (!file.is_archive || (file.arrays.size() == 1 && first == "arr_0" && !named)) {
      parts_.push_back({{path, first, OnlyInputOf(model)}});
    } else {
      Part& part = parts_.emplace_back();
      for (const auto& [name, reader] : file.arrays) part.push_back({path, name, name});
    }
  }
  if (!named_files.empty()) parts_.insert(parts_.begin(), std::move(named_files));

  size_t sample_bytes = 1;
  for (const Part& part : parts_) {
    Open(part);
    total_samples_ += std::exchange(rows_left_, 0);
    for (const auto& [input, reader] : readers_)
      sample_bytes = std::max(sample_bytes, reader.row_bytes());
  }
  if (total_samples_ == 0) Fail("{} holds no samples", paths.empty() ? "" : paths[0].string());
  if (batch_size_ == 0) batch_size_ = DefaultBatchSize(sample_bytes);
  if (static_cast<size_t>(std::min(batch_size_, total_samples_)) >
      limits::kMaxBatchBytes / sample_bytes) {
    Fail("a batch of {} is larger than the limit of {} bytes", batch_size_, limits::kMaxBatchBytes);
  }
}

void SampleFiles::Open(const Part& part) {
  readers_.clear();
  std::map<fs::path, ArrayFile> files;
  for (const Source& source : part) {
    if (!files.contains(source.path)) files.emplace(source.path, OpenArrays(source.path));
    readers_.emplace(source.input, std::move(files.at(source.path).arrays.at(source.array)));
  }
  const NpyReader& first = readers_.begin()->second;
  for (const auto& [input, reader] : readers_) {
    TensorType(reader);
    if (reader.rows() != first.rows()) {
      Fail("{} has {} samples, but {} has {}", reader.name(), reader.rows(), first.name(),
           first.rows());
    }
  }
  rows_left_ = first.rows();
}

std::optional<Batch> SampleFiles::Next() {
  while (rows_left_ == 0) {
    if (next_part_ == parts_.size()) return std::nullopt;
    Open(parts_[next_part_++]);
  }
  const int64_t rows = std::min(batch_size_, rows_left_);
  rows_left_ -= rows;
  Batch batch;
  for (auto& [input, reader] : readers_) {
    std::vector<int64_t> shape = reader.header().shape;
    shape.front() = rows;
    caffe2::Tensor tensor(shape, caffe2::CPU);
    reader.Read(rows, tensor.raw_mutable_data(TensorType(reader)));
    batch.emplace(input, std::move(tensor));
  }
  return batch;
}

}  // namespace quantscope
