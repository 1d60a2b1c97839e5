// Whole-file reads, and writes that never leave a file half replaced. Failures throw Error.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace quantscope {

std::string ReadFile(const std::filesystem::path& path, size_t max_bytes);

// New contents, complete on disk beside their destination, that replace it on Commit.
class StagedFile {
 public:
  StagedFile(const std::filesystem::path& path, std::string_view bytes);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void Commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path temporary_;  // Empty once committed, and for a device or pipe.
};

inline void WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  StagedFile(path, bytes).Commit();
}

// Throws now if WriteFile(path) could not even begin. Leaves the file alone.
void CheckWritable(const std::filesystem::path& path);

}  // namespace quantscope
