// The folder that a calibration writes to. It never holds the results of two runs side by side.
#pragma once

#include <filesystem>
#include <vector>

#include "convert/target.h"

namespace quantscope {

class OutputFolder {
 public:
  // Creates it if need be, and throws Error if it cannot be written. With an empty path, nothing is
  // ever written. `inputs` are files that must not be removed.
  OutputFolder(std::filesystem::path path, std::vector<std::filesystem::path> inputs);

  // Replaces all of the files or, if one cannot be written, none.
  void Write(const convert::Files& files) const;
  // The same, and it also removes the nets and the report of an earlier run.
  void StartOver(const convert::Files& files) const;

 private:
  void Write(const convert::Files& files, bool starts_over) const;
  bool HoldsOldResult(std::string_view name) const;

  std::filesystem::path path_;
  std::vector<std::filesystem::path> inputs_;
};

}  // namespace quantscope
