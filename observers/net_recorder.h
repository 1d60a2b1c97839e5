// The data of one net, summed over all its live and former copies.
//
// Each copy counts into histograms of its own. Between two runs it may be asked to hand them in,
// which only moves them to a queue. Whoever then reads the total does the merging.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>

#include "observers/derived_counts.h"
#include "observers/options.h"
#include "observers/tensor_recorder.h"
#include "quant/dump.h"

namespace quantscope {

class NetRecorder {
 public:
  // What one copy of the net has counted and not yet handed in.
  struct Copy {
    std::deque<TensorRecorder> tensors;  // In the order of blank().tensors.
    std::unique_ptr<DerivedCounts> derived;
    // The rest is the recorder's, under its lock.
    uint64_t runs = 0;
    bool has_counts = false;
    bool running = false;
    bool asked = false;  // To hand in when its run ends.
    bool retired = false;
  };

  enum class Run { kNone, kPassedOver, kObserved };

  struct Period {
    uint64_t number;
    Dump dump;
  };

  using Deadline = std::chrono::steady_clock::time_point;
  // How long a reader waits for runs in progress, so as to see them whole.
  static Deadline UsualDeadline();

  NetRecorder(Dump blank, ObserverOptions options, int standing);
  ~NetRecorder();

  const Dump& blank() const { return blank_; }
  const ObserverOptions& options() const { return options_; }
  // Of several nets that name one file, the one with the highest standing gets it.
  int standing() const { return standing_; }

  // It carries on with the counters of a retired copy, if there is one. A net that is created anew
  // for each run then costs little more than one that lasts.
  std::shared_ptr<Copy> AddCopy(std::vector<DerivationRule> rules);
  void Retire(Copy& copy) noexcept;  // Keeps its data, and that of a run in progress.
  bool AnyRunning();
  bool HasRun() const;

  Run StartRun(Copy& copy);
  // Returns whether that closed a period.
  bool FinishRun(Copy& copy, Run run, bool failed);

  // Has every copy hand in its counts: between runs, or else at the deadline.
  void Collect(Deadline deadline);
  // These describe what has been handed in. The version grows whenever that changes.
  uint64_t version() const;
  bool HasData() const { return version() != 0; }
  Dump Total();
  size_t ClosedPeriods() const;
  Period TakePeriod();  // The oldest.

  Dump Snapshot();  // Collects, and gives the total.
  void Reset();
  // Starts from zero without touching the counts, which a thread of the parent may have locked.
  void RestartInChild();

  // Each of these logs only what has not been said before.
  void NoteUnobservable(size_t tensor_index, std::string_view reason);
  void WarnAbout(const Dump& dump);
  // Gives up the histograms of channels, if there are any, so that the host has room to live.
  void NoteOutOfMemory() noexcept;
  bool ran_out_of_memory() const;
  std::string OutOfMemoryMessage() const;

  std::atomic<int> probes = 0;  // How many nets are attached, whether or not they have run.

 private:
  struct Part;
  struct Counts;

  void HandIn(Copy& copy);
  bool ClosePeriod(uint64_t number);
  void LogUnobservable();
  void Settle();
  void Absorb(Part& part);

  const Dump blank_;
  const ObserverOptions options_;
  const int standing_;
  std::unique_ptr<Counts> counts_;
};

}  // namespace quantscope
