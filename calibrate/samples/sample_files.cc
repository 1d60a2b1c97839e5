#include "calibrate/samples/sample_files.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "calibrate/samples/array_file.h"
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

Tensor ReadRows(NpyReader& reader, int64_t rows) {
  Dims dims = reader.header().shape;
  if (!dims.empty()) dims.front() = rows;
  Tensor tensor(reader.header().is_bool ? DataType::kBool : ToDataType(reader.header().type),
                std::move(dims));
  reader.Read(rows, tensor.data());
  return tensor;
}

}  // namespace

SampleFiles::SampleFiles(const std::vector<fs::path>& paths, const Subject& subject,
                         int64_t batch_size) {
  Part named_files;
  for (const fs::path& path : Expand(paths)) {
    const ArrayFile file = OpenArrays(path);
    const std::string& first = file.arrays.begin()->first;
    const bool named = subject.Takes(first);
    if (!file.is_archive && named && std::ranges::count(named_files, first, &Source::input) == 0) {
      named_files.push_back({path, first, first});
    } else if (!file.is_archive || (file.arrays.size() == 1 && first == "arr_0" && !named)) {
      parts_.push_back({{path, first, subject.OnlyInput()}});
    } else {
      Part& part = parts_.emplace_back();
      for (const auto& [name, reader] : file.arrays) part.push_back({path, name, name});
    }
  }
  if (!named_files.empty()) parts_.insert(parts_.begin(), std::move(named_files));

  for (const Part& part : parts_) {
    Open(part);
    total_samples_ += std::exchange(rows_left_, 0);
    for (const auto& [input, reader] : readers_)
      sample_bytes_ = std::max(sample_bytes_, reader.row_bytes());
  }
  if (total_samples_ == 0) Fail("{} holds no samples", paths.empty() ? "" : paths[0].string());
  SetBatchSize(batch_size);
}

void SampleFiles::SetBatchSize(int64_t batch_size) {
  if (static_cast<size_t>(std::min(batch_size, total_samples_)) >
      limits::kMaxBatchBytes / sample_bytes_) {
    Fail("a batch of {} is larger than the limit of {} bytes", batch_size, limits::kMaxBatchBytes);
  }
  batch_size_ = batch_size;
}

SampleFiles SampleFiles::Rewound(int64_t batch_size) const {
  SampleFiles copy;
  copy.parts_ = parts_;
  copy.total_samples_ = total_samples_;
  copy.sample_bytes_ = sample_bytes_;
  copy.SetBatchSize(batch_size);
  return copy;
}

void SampleFiles::Open(const Part& part) {
  readers_.clear();
  std::map<fs::path, ArrayFile> files;
  for (const Source& source : part) {
    if (!files.contains(source.path)) files.emplace(source.path, OpenArrays(source.path));
    readers_.emplace(source.input, std::move(files.at(source.path).arrays.at(source.array)));
  }
  scalars_.clear();
  for (auto& [input, reader] : readers_) {
    if (reader.is_scalar()) scalars_[input] = ReadRows(reader, 1);
  }
  std::erase_if(readers_, [](const auto& entry) { return entry.second.is_scalar(); });

  std::vector<int64_t> lengths;
  lengths.reserve(readers_.size());
  for (const auto& [input, reader] : readers_) lengths.push_back(reader.rows());
  rows_left_ = SampleCount(lengths);
  whole_ = std::ranges::count(lengths, rows_left_) < std::ssize(lengths);
  for (const auto& [input, reader] : readers_) {
    if (!whole_ || reader.rows() * reader.row_bytes() <= limits::kMaxBatchBytes) continue;
    Fail("{} has {} samples, unlike the other inputs, and is too large for one batch",
         reader.name(), reader.rows());
  }
}

std::optional<Batch> SampleFiles::Next() {
  while (rows_left_ == 0) {
    if (next_part_ == parts_.size()) return std::nullopt;
    Open(parts_[next_part_++]);
  }
  const int64_t rows = whole_ ? rows_left_ : std::min(batch_size_, rows_left_);
  rows_left_ -= rows;
  Batch batch = scalars_;
  for (auto& [input, reader] : readers_)
    batch[input] = ReadRows(reader, whole_ ? reader.rows() : rows);
  return batch;
}

std::string SampleFiles::DescribeUnevenArrays() const {
  std::vector<std::string> arrays;
  arrays.reserve(readers_.size());
  for (const auto& [input, reader] : readers_)
    arrays.push_back(fmt::format("{} has {} samples", reader.name(), reader.rows()));
  return whole_ ? fmt::to_string(fmt::join(arrays, ", and ")) : "";
}

}  // namespace quantscope
