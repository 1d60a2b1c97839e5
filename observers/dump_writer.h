// Writes the dumps of all nets that name one file, so that none overwrites another's, in this
// process or any other. Not thread-safe. Failures throw.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "observers/name_claim.h"
#include "observers/net_recorder.h"

namespace quantscope {

enum class Occasion {
  kRefresh,   // In the background, in case of a crash.
  kNetEnded,  // Other nets may follow.
  kEnd,       // Of the observation or the process.
  kRequest,   // The user asks, so even a net with nothing new is written.
};

class DumpWriter {
 public:
  DumpWriter(const std::filesystem::path& path, bool in_forked_child);

  // Decides whether the files go under the name or beside it, and moves those written so far.
  // `nets` has the main net first. It comes before each round of writes.
  void Arrange(std::span<NetRecorder* const> nets, Occasion occasion);
  bool IsBesideName() const { return beside_.has_value(); }
  bool NeedsWriting(const NetRecorder& net, Occasion occasion);
  void WriteTotal(NetRecorder& net, Occasion occasion);
  // Does nothing if there has been one. Periods need it, to tell the next process whose they are.
  void WriteFirstTotal(NetRecorder& net);
  // Data that could not be written joins the net's next period.
  void WritePeriod(NetRecorder& net, NetRecorder::Period period);

  void ForgetUnwrittenPeriods();
  // Lets the next process have the name.
  void ReleaseName() noexcept { claim_.Release(); }
  void LeaveNameToParent() noexcept { claim_.LeaveToParent(); }

 private:
  // Where a net's files are.
  struct Place {
    DumpSetName set;
    std::string net;
    bool operator==(const Place&) const = default;
  };
  struct History {
    std::string label;  // Tells this net's file names from those of all others.
    std::optional<Place> place;
    std::optional<uint64_t> saved_version;  // Of any write of its total.
    std::optional<uint64_t> final_version;  // Of one that was more than a refresh.
    uint64_t last_period = 0;
    std::optional<Dump> unwritten;
  };

  History& HistoryOf(const NetRecorder& net);
  std::optional<DumpSetName> ChooseSet(std::span<NetRecorder* const> nets, Occasion occasion);
  static void Move(History& history, const Place& place);
  std::filesystem::path PathOf(const NetRecorder& net, uint64_t period);
  void Write(const NetRecorder& net, const Dump& dump, uint64_t period);

  const bool is_stream_;
  const bool in_forked_child_;
  NameClaim claim_;
  std::optional<DumpSetName> beside_;
  std::map<const NetRecorder*, History> histories_;
  std::set<std::string> labels_;
};

// The file's contents, in the format that the name and the statistic call for.
std::string FormatDump(const Dump& dump, const std::filesystem::path& path,
                       const ObserverOptions& options);

}  // namespace quantscope
