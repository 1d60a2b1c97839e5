#include "convert/parallel.h"

#include <omp.h>

#include <utility>

namespace quantscope {
namespace {

thread_local InterruptCheck* innermost_check = nullptr;

}  // namespace

SerialOpenMp::SerialOpenMp() : threads_(omp_get_max_threads()) { omp_set_num_threads(1); }

SerialOpenMp::~SerialOpenMp() { omp_set_num_threads(threads_); }

InterruptCheck::InterruptCheck(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost_check, this)) {}

InterruptCheck::~InterruptCheck() { innermost_check = outer_; }

void InterruptCheck::Poll() {
  if (innermost_check == nullptr) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < innermost_check->due_) return;
  innermost_check->due_ = now + std::chrono::milliseconds(50);  // A check may wait for a lock.
  innermost_check->check_();
}

void ParallelFor(size_t count, const std::function<void(size_t)>& body, bool shared) {
  SharedLoop loop(count, [&](size_t index) {
    InterruptCheck::Poll();
    body(index);
  });
#pragma omp parallel num_threads(WorkerCount()) if (shared && count > 1 && !omp_in_parallel())
  {
    const SerialOpenMp serial;
    loop.Work();
  }
  loop.Rethrow();
}

}  // namespace quantscope
