#include "calibrate/samples/sample_files.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "calibrate/samples/array_file.h"
#include "calibrate/samples/input_adapter.h"
#include "quant/fail.h"
#include "quant/limits.h"
#include "quant/log.h"
#include "quant/warnings.h"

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

// What a file holds, without keeping it open.
struct ArrayNames {
  explicit ArrayNames(const ArrayFile& file)
      : is_archive(file.is_archive), header(file.arrays.begin()->second.header()) {
    for (const auto& [name, reader] : file.arrays) names.push_back(name);
  }

  bool is_archive;
  ArrayHeader header;  // Of the first.
  std::vector<std::string> names;
};

bool SoundsLikeLabels(const std::string& name) {
  return std::ranges::any_of(
      std::array{"*label*", "*target*", "y", "y_*"},
      [&](const char* pattern) { return fnmatch(pattern, name.c_str(), FNM_CASEFOLD) == 0; });
}

// The .npy file that shows what a sample looks like: one that is named after an input, or else the
// one with the largest samples.
std::optional<ArrayHeader> TypicalLooseArray(std::span<const std::pair<fs::path, ArrayNames>> files,
                                             const Subject& subject) {
  std::optional<ArrayHeader> typical;
  const auto size = [](const ArrayHeader& h) {
    return h.shape.empty() ? 0 : Product(std::span(h.shape).subspan(1));
  };
  for (const auto& [path, file] : files) {
    if (file.is_archive) continue;
    if (subject.Takes(file.names.front())) return file.header;
    if (!SoundsLikeLabels(file.names.front()) && (!typical || size(file.header) > size(*typical)))
      typical = file.header;
  }
  return typical;
}

// Whether an .npy file that is named after no input holds something other than more samples. Photos
// and sentences may differ in size, but rows of features may not.
bool IsSpare(const std::string& name, const ArrayHeader& header,
             const std::optional<ArrayHeader>& typical, const Subject& subject) {
  if (!typical || SoundsLikeLabels(name) || subject.inputs().size() > 1) return true;
  const auto is_real = [](const ArrayHeader& h) { return h.type <= ElementType::kFloat64; };
  return header.shape.size() != typical->shape.size() || is_real(header) != is_real(*typical) ||
         (is_real(header) && header.shape.size() == 2 && header.shape[1] != typical->shape[1]);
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
  std::vector<std::pair<fs::path, ArrayNames>> files;
  for (const fs::path& path : Expand(paths)) files.emplace_back(path, ArrayNames(OpenArrays(path)));
  const std::optional<ArrayHeader> typical = TypicalLooseArray(files, subject);

  Part named_files;
  std::vector<std::string> left_out;
  for (const auto& [path, file] : files) {
    const std::string& first = file.names.front();
    const bool named = subject.Takes(first);
    if (!file.is_archive && named && !std::ranges::contains(named_files, first, &Source::input)) {
      named_files.push_back({path, first, first});
    } else if (!file.is_archive && !named && files.size() > 1 &&
               IsSpare(first, file.header, typical, subject)) {
      left_out.push_back(path.string());
    } else if (!file.is_archive || (file.names.size() == 1 && first == "arr_0" && !named)) {
      parts_.push_back({{path, first, subject.OnlyInput()}});
    } else {
      const std::vector<std::string> spare = SpareArrays(subject, file.names);
      Part& part = parts_.emplace_back();
      for (const std::string& name : file.names) {
        if (!std::ranges::contains(spare, name)) {
          part.push_back({path, name, name});
        } else if (!std::ranges::contains(left_out, name)) {
          left_out.push_back(name);
        }
      }
    }
  }
  if (!named_files.empty()) parts_.insert(parts_.begin(), std::move(named_files));
  if (!left_out.empty()) LogWarning("left out, as no input of the net: " + ListNames(left_out));

  for (const Part& part : parts_) {
    Open(part);
    total_samples_ += std::exchange(rows_left_, 0);
    for (const auto& [input, reader] : readers_)
      sample_bytes_ = std::max(sample_bytes_, reader.row_bytes());
  }
  if (parts_.empty()) subject.OnlyInput();  // It says how to name the files.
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
