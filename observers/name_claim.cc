#include "observers/name_claim.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <ranges>

#include "quant/dump_file.h"
#include "quant/error.h"
#include "quant/log.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Member = DumpSetName::Member;
using Members = std::vector<Member>;

std::optional<Dump> TryReadDump(const fs::path& path) {
  try {
    return ReadDump(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool HasBytes(const fs::path& path) { return fs::is_regular_file(path) && !fs::is_empty(path); }

// x_1.json may be a period of x.json, or the name that a user gave to something else.
bool IsPeriodOf(const std::optional<Dump>& whole, const fs::path& path) {
  const std::optional<Dump> part = TryReadDump(path);
  if (!whole || !part) return !whole && !part;  // Column maxima have no reader.
  return whole->SameNet(*part) &&
         (whole->run_set.empty() || !whole->run_set.Overlap(part->run_set).empty());
}

// The final dump goes last, so that after a kill it still tells whose the other files are.
void MoveToNewSet(const DumpSetName& name, const Members& members) {
  if (members.empty()) return;
  const DumpSetName aside = name.Earlier();
  for (const Member& member : members | std::views::reverse) {
    const fs::path path = name.Path(member);
    if (fs::is_symlink(path)) {  // The link stays, to be written through.
      fs::copy_file(path, aside.Path(member));
    } else {
      fs::rename(path, aside.Path(member));
    }
  }
  LogWarning(fmt::format("{} held earlier runs, which are now in {}{}",
                         name.Path(members.front()).string(), aside.Path(members.front()).string(),
                         members.size() > 1 ? " and the files named after it" : ""));
}

}  // namespace

NameClaim::Outcome NameClaim::Try(bool may_displace, bool writes_periods) {
  if (lock_.held()) return Outcome::kKept;
  const bool is_locked = lock_.TryTake();
  if (std::exchange(left_, std::nullopt) == CurrentStamp() && is_locked) return Outcome::kKept;
  if (!is_locked) return Outcome::kInUse;
  try {
    if (may_displace || !HasBytes(path_)) {
      MoveAside(writes_periods);
      return Outcome::kWon;
    }
  } catch (...) {
    lock_.Release();
    throw;
  }
  lock_.Release();
  return Outcome::kHasData;
}

void NameClaim::Release() noexcept {
  if (lock_.held()) left_ = CurrentStamp();
  lock_.Release();
}

NameClaim::Stamp NameClaim::CurrentStamp() const noexcept {
  struct stat status{};
  std::error_code absent;
  return {stat(path_.c_str(), &status) == 0 ? status.st_ino : 0,
          fs::last_write_time(path_, absent)};
}

void NameClaim::MoveAside(bool writes_periods) {
  const bool has_final = HasBytes(path_);
  const std::optional<Dump> final_dump = has_final ? TryReadDump(path_) : std::nullopt;
  if (has_final) permissions_ = fs::status(path_).permissions();

  Members finals;
  Members periods;
  for (const Member& member : name_.FindMembers()) {
    const bool is_blank =
        member == Member() && (!has_final || (final_dump && !final_dump->HasValues()));
    if (!is_blank) (member.period == 0 ? finals : periods).push_back(member);
  }
  const auto first = std::ranges::find(periods, "", &Member::net);
  if (has_final && first != periods.end() && IsPeriodOf(final_dump, name_.Path(*first))) {
    finals.insert(finals.end(), periods.begin(), periods.end());
  } else if (writes_periods) {
    MoveToNewSet(name_, periods);
  }
  MoveToNewSet(name_, finals);
}

}  // namespace quantscope
