#include "observers/output_observer.h"

#include "observers/caffe2_internals.h"
#include "observers/tsan_hints.h"

namespace quantscope {
namespace {

constexpr int kNoFailure = -2;

}  // namespace

OutputObserver::OutputObserver(caffe2::OperatorBase* op)
    : ObserverBase(op), last_failed_position_(LastFailedPosition(*op)) {}

void OutputObserver::Start() {
  HintAcquire(this);
  // Caffe2 never clears the trace, and starts it at 0.
  int position = subject_->net_position();
  if (last_failed_position_.load(std::memory_order_relaxed) == position) {
    last_failed_position_.compare_exchange_strong(position, kNoFailure);
  }
  exception_at_start_ = std::current_exception();
  BeforeRun();
}

void OutputObserver::Stop() {
  HintAcquire(this);
  // After a throw, Caffe2 calls us from inside its handler.
  const bool threw = std::current_exception() != std::exchange(exception_at_start_, nullptr);
  if (threw || last_failed_position_.load(std::memory_order_relaxed) == subject_->net_position()) {
    AfterFailure();
  } else {
    AfterSuccess();
  }
}

}  // namespace quantscope
