// Says to other processes that a live one writes under a name. The kernel lets go of the lock
// however its holder ends, so one that was killed blocks nobody.
#pragma once

#include <atomic>
#include <filesystem>

namespace quantscope {

class NameLock {
 public:
  explicit NameLock(std::filesystem::path lock_file) : file_(std::move(lock_file)) {}
  NameLock(const NameLock&) = delete;
  NameLock& operator=(const NameLock&) = delete;
  ~NameLock() { Release(); }

  // Returns false if someone else holds it. Throws Error if the file cannot be created.
  bool TryTake();
  // Also removes the file.
  void Release() noexcept;
  // For a forked child, which would otherwise keep the lock after its parent has died.
  void LeaveToParent() noexcept;

  bool held() const { return descriptor_ >= 0; }

 private:
  const std::filesystem::path file_;
  std::atomic<int> descriptor_ = -1;
};

}  // namespace quantscope
