#include "observers/output_observer.h"

namespace quantscope {
namespace {

// An operator that returns false leaves one trace: its position, in a workspace that it keeps
// private. An explicit instantiation is the one place where C++ lets us name that member.
caffe2::Workspace* WorkspaceOf(caffe2::OperatorBase& op);

template <caffe2::Workspace* caffe2::OperatorBase::* kMember>
struct WorkspaceAccess {
  friend caffe2::Workspace* WorkspaceOf(caffe2::OperatorBase& op) { return op.*kMember; }
};
template struct WorkspaceAccess<&caffe2::OperatorBase::operator_ws_>;

constexpr int kNoFailure = -2;

}  // namespace

OutputObserver::OutputObserver(caffe2::OperatorBase* op)
    : ObserverBase(op), last_failed_position_(WorkspaceOf(*op)->last_failed_op_net_position) {}

void OutputObserver::Start() {
  // Caffe2 never clears the trace, and starts it at 0.
  int position = subject_->net_position();
  if (last_failed_position_.load(std::memory_order_relaxed) == position) {
    last_failed_position_.compare_exchange_strong(position, kNoFailure);
  }
  exception_at_start_ = std::current_exception();
  BeforeRun();
}

void OutputObserver::Stop() {
  // After a throw, Caffe2 calls us from inside its handler.
  const bool threw = std::current_exception() != std::exchange(exception_at_start_, nullptr);
  if (threw || last_failed_position_.load(std::memory_order_relaxed) == subject_->net_position()) {
    AfterFailure();
  } else {
    AfterSuccess();
  }
}

}  // namespace quantscope
