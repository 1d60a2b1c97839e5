// Writes the dumps of all nets that name one file, so that none overwrites another's.
// Not thread-safe.
#pragma once

#include <unistd.h>

#include <map>

#include "observers/net_recorder.h"

namespace quantscope {

class DumpWriter {
 public:
  // The main net gets the name as given; the others get sibling names. Both throw Error.
  // WriteTotal skips a net with no new data, unless forced.
  void WriteTotal(NetRecorder& net, const NetRecorder& main, bool force);
  // Data that could not be written joins the net's next period.
  void WritePeriod(NetRecorder& net, const NetRecorder& main, NetRecorder::Period period);

  void ForgetUnwrittenPeriods();

 private:
  struct History {
    std::string tag;  // Tells this net's file names from those of all others.
    uint64_t written_version = 0;
    uint64_t last_period = 0;
    std::optional<Dump> unwritten;
  };

  History& HistoryOf(const NetRecorder& net);
  std::filesystem::path MainPath(const NetRecorder& net, uint64_t period) const;
  std::filesystem::path PathOf(const NetRecorder& net, uint64_t period);
  void HandNameTo(const NetRecorder& main);
  void Write(NetRecorder& net, const Dump& dump, uint64_t period);

  std::map<const NetRecorder*, History> histories_;
  const NetRecorder* name_holder_ = nullptr;
  pid_t process_ = getpid();
};

// The file's contents, in the format that the name and the statistic call for.
std::string FormatDump(const Dump& dump, const std::filesystem::path& path,
                       const ObserverOptions& options);

}  // namespace quantscope
