// The data of one net, summed over all its live and former copies.
//
// Each copy counts into histograms of its own, so copies never wait for each other. Closing a
// period only moves those out; whoever later takes the period does the merging.
#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <mutex>

#include "observers/options.h"
#include "observers/tensor_recorder.h"
#include "quant/dump.h"

namespace quantscope {

class NetRecorder {
 public:
  // What one copy of the net has counted since the last period closed.
  struct Copy {
    std::atomic<const void*> net;        // Null once it no longer counts.
    std::deque<TensorRecorder> tensors;  // In the order of blank().tensors.
    std::atomic<uint64_t> runs;
    std::atomic<bool> running;
  };

  struct Period {
    uint64_t number;
    Dump dump;
  };

  NetRecorder(Dump blank, ObserverOptions options, int standing);

  const Dump& blank() const { return blank_; }
  const ObserverOptions& options() const { return options_; }
  // Of several nets that name one file, the one with the highest standing gets it.
  int standing() const { return standing_; }

  // Null if that net is counted here already.
  Copy* AddCopy(const void* net);
  void RemoveCopy(Copy& copy);  // Keeps its data.
  bool HasCopies();
  bool AnyRunning();

  // Returns whether this run is to be observed.
  bool StartRun();
  // Returns whether that closed a period.
  bool FinishRun();
  // Grows whenever data is added.
  static constexpr uint64_t kNoDataYet = 1;
  uint64_t version() const { return version_; }
  void NoteNewData() { ++version_; }

  size_t ClosedPeriods();
  // The oldest of them, which from now on counts as part of the total.
  Period TakePeriod();
  Dump Snapshot();
  void Reset();

  // Each logs only what has not been said about the tensor before.
  void WarnUnobservable(size_t tensor_index, std::string_view reason);
  void WarnAbout(const Dump& dump);

 private:
  struct ClosedPeriod {
    uint64_t number;
    std::vector<Dump> parts;
    size_t bytes;
  };
  struct Said {
    bool unobservable = false;
    std::string last_warning;
  };

  bool ClosePeriod(uint64_t number);
  Dump MoveOut(Copy& copy) const;

  const Dump blank_;
  const ObserverOptions options_;
  const int standing_;
  std::atomic<uint64_t> started_runs_ = 0;
  std::atomic<uint64_t> finished_runs_ = 0;
  std::atomic<uint64_t> version_ = kNoDataYet;

  std::mutex total_mutex_;  // Taken before open_mutex_, and never by a running net.
  Dump total_;

  std::mutex open_mutex_;
  std::list<Copy> copies_;
  Dump of_former_copies_;
  std::deque<ClosedPeriod> closed_;
  size_t closed_bytes_ = 0;
  bool said_disk_is_slow_ = false;

  std::mutex said_mutex_;
  std::vector<Said> said_;
};

}  // namespace quantscope
