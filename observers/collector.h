// The nets that name one dump file: sorts them into copies and strangers, and decides when each is
// written. Thread-safe.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "caffe2/proto/caffe2_pb.h"
#include "observers/dump_writer.h"
#include "observers/net_recorder.h"

namespace quantscope {

class Collector {
 public:
  ~Collector();

  // The recorder of this net and its copies; null if `options` select nothing in it.
  NetRecorder* RecorderFor(const caffe2::NetDef& net, const ObserverOptions& options);

  // The main net first: the largest that reads any blob, so neither an init net nor a subnet.
  std::vector<NetRecorder*> Recorders();

  // Returns at once. A background thread writes the closed periods.
  void WritePeriodsSoon();

  // Writes closed periods, then each net that has new data, or every net if forced. Tries them
  // all, then throws the first Error.
  void WriteAll(bool force);

  // These two are for destructors, and only log their failures.
  void WriteNetsWithData();
  // Those with no copy left. Put off while any net runs, because a subnet may come and go in each
  // run of its parent.
  void WriteFinishedNets();

  void Reset();

  // The failure of the latest write that had no caller to throw to; empty if none has failed.
  std::string last_error();

 private:
  void WritePeriods(NetRecorder& net);  // Needs writer_mutex_.
  void WriteTotal(NetRecorder& net, bool force);
  void WriteOrLog(NetRecorder& net) noexcept;
  void Report(const std::exception& error);

  std::mutex mutex_;
  std::list<NetRecorder> recorders_;
  std::string last_error_;
  // The thread that writes periods lives only while there are some, so an idle process can fork.
  std::condition_variable periods_written_;
  bool periods_waiting_ = false;
  bool writing_periods_ = false;

  std::mutex writer_mutex_;  // Taken before mutex_.
  DumpWriter writer_;
};

}  // namespace quantscope
