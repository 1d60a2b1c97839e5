// Whole-file reads, and writes that never leave a file half replaced. Failures throw Error.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace quantscope {

std::string ReadFile(const std::filesystem::path& path, size_t max_bytes);

// Whether the name is a device, a pipe or one of our own descriptors. These are written to as they
// are, and never replaced.
bool IsStream(const std::filesystem::path& path);

// New contents, complete on disk beside their destination, that replace it on Commit.
class StagedFile {
 public:
  // A file that exists keeps its permissions, and a new one gets those given.
  StagedFile(const std::filesystem::path& path, std::string_view bytes,
             std::optional<std::filesystem::perms> permissions = {});
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void Commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path temporary_;  // Empty once committed, and for a stream.
};

inline void WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  StagedFile(path, bytes).Commit();
}

// Throws now if WriteFile(path) could not even begin. Leaves the file alone.
void CheckWritable(const std::filesystem::path& path);

}  // namespace quantscope
