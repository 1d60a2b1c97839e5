// Batches out of .npy and .npz files, in memory that does not grow with the number of samples.
#pragma once

#include <filesystem>
#include <vector>

#include "calibrate/samples/npy.h"
#include "calibrate/subject.h"

namespace quantscope {

class SampleFiles {
 public:
  // A folder stands for its .npy and .npz files, in name order. An .npz file holds one array for
  // each input, and .npy files named after inputs do so together; any other array is for the
  // model's only input. Arrays that are for no input, such as labels, are left out with a warning.
  // All headers are checked here.
  SampleFiles(const std::vector<std::filesystem::path>& paths, const Subject& subject,
              int64_t batch_size);

  int64_t total_samples() const { return total_samples_; }
  size_t sample_bytes() const { return sample_bytes_; }

  // The same files from their start, in batches of another size.
  SampleFiles Rewound(int64_t batch_size) const;

  // No batch spans two files. A scalar goes with every batch. Arrays of different lengths have no
  // row for each sample, so they make one batch, whole.
  std::optional<Batch> Next();
  // Their lengths, if the last batch was made of such arrays.
  std::string DescribeUnevenArrays() const;

 private:
  struct Source {
    std::filesystem::path path;
    std::string array;
    std::string input;
  };
  using Part = std::vector<Source>;  // Arrays that are read side by side.

  SampleFiles() = default;
  void SetBatchSize(int64_t batch_size);
  void Open(const Part& part);

  std::vector<Part> parts_;
  size_t next_part_ = 0;
  std::map<std::string, NpyReader> readers_;
  Batch scalars_;
  bool whole_ = false;
  int64_t rows_left_ = 0;
  int64_t total_samples_ = 0;
  size_t sample_bytes_ = 1;
  int64_t batch_size_ = 1;
};

}  // namespace quantscope
