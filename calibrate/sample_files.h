// Batches out of .npy and .npz files, in memory that does not grow with the number of samples.
#pragma once

#include <filesystem>
#include <vector>

#include "calibrate/batch.h"
#include "calibrate/model.h"
#include "calibrate/npy.h"

namespace quantscope {

class SampleFiles {
 public:
  // A folder stands for its .npy and .npz files, in name order. An .npz file holds one array for
  // each input, and .npy files named after inputs do so together; any other array is for the
  // model's only input. All headers are checked here. A batch_size of 0 picks one by sample size.
  SampleFiles(const std::vector<std::filesystem::path>& paths, const Model& model,
              int64_t batch_size);

  int64_t total_samples() const { return total_samples_; }
  int64_t batch_size() const { return batch_size_; }

  // No batch spans two files.
  std::optional<Batch> Next();

 private:
  struct Source {
    std::filesystem::path path;
    std::string array;
    std::string input;
  };
  using Part = std::vector<Source>;  // Arrays that are read side by side.

  void Open(const Part& part);

  std::vector<Part> parts_;
  size_t next_part_ = 0;
  std::map<std::string, NpyReader> readers_;
  int64_t rows_left_ = 0;
  int64_t total_samples_ = 0;
  int64_t batch_size_;
};

}  // namespace quantscope
