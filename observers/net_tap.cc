#include "observers/net_tap.h"

#include "observers/caffe2_internals.h"
#include "observers/output_observer.h"
#include "observers/registry.h"
#include "observers/saver.h"
#include "observers/tsan_hints.h"

namespace quantscope {
namespace {

// More than zero where a net starts as part of another's run, like the body of a While.
thread_local int operators_under_way = 0;

}  // namespace

class NetTap::OperatorTap final : public OutputObserver {
 public:
  OperatorTap(caffe2::OperatorBase* op, NetTap& net, size_t op_index)
      : OutputObserver(op), net_(net), op_index_(op_index) {}

 private:
  void BeforeRun() override {
    under_way_ = true;
    ++operators_under_way;
    for (const auto& probe : net_.active_) probe->BeforeOperator(op_index_, *subject_);
  }

  void AfterSuccess() override {
    Leave();
    for (const auto& probe : net_.active_) probe->AfterOperator(op_index_, *subject_);
    HintRelease(&net_);  // A net stops only after all its operators.
  }

  void AfterFailure() override {
    Leave();
    for (const auto& probe : net_.active_) probe->NoteFailure();
    HintRelease(&net_);
    // A simple net does not call its own observers after a failure.
    if (!net_.subject()->SupportsAsync()) net_.Stop();
  }

  void Leave() {
    if (std::exchange(under_way_, false)) --operators_under_way;
  }

  NetTap& net_;
  size_t op_index_;
  bool under_way_ = false;
};

NetTap& NetTap::Of(caffe2::NetBase& net) {
  auto& taps = TheRegistry().taps;
  if (const auto found = taps.find(&net); found != taps.end()) return *found->second;
  auto owned = std::make_unique<NetTap>(&net);
  NetTap& tap = *owned;
  AttachWhileRunning(net, std::move(owned));
  const std::vector<caffe2::OperatorBase*> ops = net.GetOperators();
  for (size_t i = 0; i < ops.size(); ++i) {
    AttachWhileRunning(*ops[i], std::make_unique<OperatorTap>(ops[i], tap, i));
  }
  return *(taps[&net] = &tap);
}

bool NetTap::Connect(caffe2::NetBase& net, std::shared_ptr<NetProbe> probe) {
  Probes former;  // Outlives the lock, since freeing counts takes time.
  const std::scoped_lock lock(TheRegistry().mutex);
  NetTap& tap = Of(net);
  former = tap.connected_;
  std::erase_if(tap.connected_, std::mem_fn(&NetProbe::released));
  const auto same = [&](const auto& other) { return other->Duplicates(*probe); };
  if (std::ranges::any_of(tap.connected_, same)) return false;
  tap.connected_.push_back(std::move(probe));
  tap.has_newcomers_ = true;
  return true;
}

NetTap::~NetTap() {
  {
    const std::scoped_lock lock(TheRegistry().mutex);
    TheRegistry().taps.erase(subject_);
  }
  for (const auto& probe : connected_) probe->Finish();
}

void NetTap::TakeUpChanges() {
  const Probes former = active_;
  const std::scoped_lock lock(TheRegistry().mutex);
  std::erase_if(connected_, std::mem_fn(&NetProbe::released));
  active_ = connected_;
  has_newcomers_ = false;
}

void NetTap::Start() {
  HintAcquire(this);
  if (has_newcomers_ || std::ranges::any_of(active_, &NetProbe::released)) TakeUpChanges();
  while (!active_.empty()) {
    for (const auto& probe : active_) probe->StartRun();
    // Asking only now leaves no gap: the last write either waits for this run, or is seen coming.
    if (operators_under_way > 0 || !ProcessIsEnding()) return;
    for (const auto& probe : active_) probe->NoteFailure();
    Stop();
    WaitWhileProcessIsEnding();
  }
}

void NetTap::Stop() {
  HintAcquire(this);
  for (const auto& probe : active_) probe->FinishRun();
}

}  // namespace quantscope
