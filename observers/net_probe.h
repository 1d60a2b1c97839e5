// One observation of one copy of a net. The net's NetTap calls it, and it feeds a NetRecorder.
#pragma once

#include <memory>
#include <vector>

#include "caffe2/core/net.h"
#include "observers/collector.h"

namespace quantscope {

class NetProbe {
 public:
  // `recorder` belongs to the lease's collector. With `by_weights`, the net's first run moves it to
  // another if that one counts a net with other weights.
  NetProbe(caffe2::NetBase& net, Collector::Lease lease, NetRecorder& recorder, bool by_weights);

  // For the threads that run the net.
  void StartRun();
  void BeforeOperator(size_t index, caffe2::OperatorBase& op) { Record(before_[index], op); }
  void AfterOperator(size_t index, caffe2::OperatorBase& op) { Record(after_[index], op); }
  void NoteFailure() { failed_.store(true, std::memory_order_relaxed); }
  void FinishRun();

  // These two are for any thread. After either, no further run is observed.
  // The caller gets the lease, if nobody has yet, and so decides when the file is finished.
  Collector::Lease Release() noexcept;
  // Also writes the dump if this was the last copy of its net.
  void Finish() noexcept;

  bool released() const { return released_; }
  bool Duplicates(const NetProbe& other) const { return &family_ == &other.family_; }

 private:
  struct Watched {
    const caffe2::Blob* blob;
    size_t tensor_index;
  };

  void PrepareFirstRun();
  void Record(const std::vector<Watched>& tensors, caffe2::OperatorBase& op);

  const std::shared_ptr<Collector> collector_;
  NetRecorder& family_;                       // The first recorder of nets with these operators.
  std::vector<std::vector<Watched>> before_;  // For each operator.
  std::vector<std::vector<Watched>> after_;
  std::vector<DerivationRule> rules_;
  std::vector<const caffe2::Blob*> weights_;  // Empty once they have decided on the recorder.

  // These change only under the registry's mutex.
  Collector::Lease lease_;
  NetRecorder* recorder_;
  std::shared_ptr<NetRecorder::Copy> copy_;
  int generation_ = -1;  // Of the process that copy_ was made in.
  std::atomic<bool> released_ = false;

  NetRecorder::Run run_ = NetRecorder::Run::kNone;
  std::atomic<bool> failed_ = false;
};

}  // namespace quantscope
