#include "quant/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "quant/fail.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailWithErrno(std::string_view action, const fs::path& path, int code = errno) {
  Fail("cannot {} {}: {}", action, path.string(), std::generic_category().message(code));
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }
  int get() const { return fd_; }

  bool WriteAll(std::string_view bytes) const {
    while (fd_ >= 0 && !bytes.empty()) {
      const ssize_t written = write(fd_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) bytes.remove_prefix(written);
    }
    return fd_ >= 0;
  }

 private:
  int fd_;
};

// The descriptor of this process that a name such as /dev/stdout or /dev/fd/3 stands for.
std::optional<int> DescriptorNamed(const fs::path& name) {
  constexpr int kMostLinks = 40;  // As in the kernel.
  std::error_code error;
  fs::path path = fs::absolute(name, error);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    if (fs::equivalent(path.parent_path(), "/proc/self/fd", error)) {
      return std::stoi(path.filename());
    }
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return std::nullopt;
}

}  // namespace

bool IsStream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || DescriptorNamed(path);
}

std::string ReadFile(const fs::path& path, size_t max_bytes) {
  const Descriptor file(path, O_RDONLY);
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) FailWithErrno("read", path);
  const auto check_size = [&](size_t size) {
    if (size > max_bytes) Fail("{} is larger than the limit of {} bytes", path.string(), max_bytes);
  };
  check_size(status.st_size);
  std::string bytes;
  bytes.reserve(status.st_size + 256);  // Room for a parser's padding.
  for (char chunk[1 << 16];;) {
    const ssize_t got = read(file.get(), chunk, sizeof(chunk));
    if (got == 0) return bytes;
    if (got < 0 && errno != EINTR) FailWithErrno("read", path);
    if (got > 0) bytes.append(chunk, got);
    check_size(bytes.size());
  }
}

StagedFile::StagedFile(const fs::path& path, std::string_view bytes,
                       std::optional<fs::perms> permissions) {
  if (IsStream(path)) {
    // Opening a redirected descriptor anew would start at the beginning of its file.
    const std::optional<int> own = DescriptorNamed(path);
    const Descriptor stream =
        own ? Descriptor(fcntl(*own, F_DUPFD_CLOEXEC, 0)) : Descriptor(path, O_WRONLY);
    if (!stream.WriteAll(bytes)) FailWithErrno("write", path);
    return;
  }
  std::error_code error;
  destination_ = fs::weakly_canonical(path, error);  // Writes through a link, not over it.
  if (error) FailWithErrno("write", path, error.value());
  struct stat existing{};
  const bool replaces = stat(destination_.c_str(), &existing) == 0;
  if (!path.has_filename() || S_ISDIR(existing.st_mode)) FailWithErrno("write", path, EISDIR);

  std::random_device random;
  const fs::path temporary =
      destination_.parent_path() / fmt::format(".quantscope-{:08x}{:08x}", random(), random());
  const Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (file.get() < 0) FailWithErrno("write", path);
  if (replaces) permissions = static_cast<fs::perms>(existing.st_mode);
  if (permissions) fchmod(file.get(), static_cast<mode_t>(*permissions & fs::perms::all));
  if (!file.WriteAll(bytes) || (!bytes.empty() && fsync(file.get()) != 0)) {
    const int cause = errno;
    unlink(temporary.c_str());
    FailWithErrno("write", path, cause);
  }
  temporary_ = temporary;
}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void StagedFile::Commit() {
  if (temporary_.empty()) return;
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) FailWithErrno("write", destination_);
  temporary_.clear();
}

void CheckWritable(const fs::path& path) {
  if (IsStream(path)) return;
  const StagedFile never_committed(path, {});
}

}  // namespace quantscope
