// Wins a dump's name from other processes without harming their files: one that has ended is moved
// aside, and one that is alive keeps the name. Not thread-safe.
#pragma once

#include <optional>

#include "observers/dump_names.h"
#include "observers/name_lock.h"

namespace quantscope {

class NameClaim {
 public:
  enum class Outcome {
    kKept,     // The name's files are ours, as we left them.
    kWon,      // The name is ours, and nothing of ours is under it yet.
    kInUse,    // By a live process.
    kHasData,  // Which we were not allowed to displace.
  };

  explicit NameClaim(const DumpSetName& name) : name_(name), lock_(name.LockPath()) {}

  // `writes_periods` says that periodic files are in our way, whoever wrote them. Throws Error.
  Outcome Try(bool may_displace, bool writes_periods);
  void Release() noexcept;
  void LeaveToParent() noexcept { lock_.LeaveToParent(); }

  const DumpSetName& name() const { return name_; }
  // Those of the file that was displaced, which may have been restricted on purpose.
  std::optional<std::filesystem::perms> permissions() const { return permissions_; }

 private:
  // Tells whether someone has replaced a file.
  using Stamp = std::pair<uint64_t, std::filesystem::file_time_type>;

  Stamp CurrentStamp() const noexcept;
  void MoveAside(bool writes_periods);

  const DumpSetName name_;
  const std::filesystem::path path_ = name_.Path();
  NameLock lock_;
  std::optional<Stamp> left_;  // As we released it.
  std::optional<std::filesystem::perms> permissions_;
};

}  // namespace quantscope
