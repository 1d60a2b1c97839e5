#include "observers/name_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "quant/fail.h"

namespace quantscope {

bool NameLock::TryTake() {
  constexpr int kFlags = O_CREAT | O_CLOEXEC | O_NOFOLLOW;
  while (!held()) {
    descriptor_ = open(file_.c_str(), O_RDWR | kFlags, 0666);  // NFS locks only what is writable.
    if (!held() && errno == EACCES) descriptor_ = open(file_.c_str(), O_RDONLY | kFlags, 0666);
    if (!held())
      Fail("cannot write {}: {}", file_.string(), std::generic_category().message(errno));

    // Where the file system has no locks, every process believes that it is alone.
    const bool is_taken = flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    // The previous holder may have removed the file since we opened it.
    struct stat opened{};
    struct stat named{};
    const bool is_current = fstat(descriptor_, &opened) == 0 && stat(file_.c_str(), &named) == 0 &&
                            opened.st_ino == named.st_ino;
    if (is_taken || !is_current) close(descriptor_.exchange(-1));
    if (is_taken) return false;
  }
  return true;
}

void NameLock::Release() noexcept {
  if (!held()) return;
  unlink(file_.c_str());
  close(descriptor_.exchange(-1));
}

void NameLock::LeaveToParent() noexcept {
  if (held()) close(descriptor_.exchange(-1));
}

}  // namespace quantscope
