#include "convert/parallel.h"

#include <omp.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <utility>
#include <vector>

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

// Caffe2 sets OpenMP's own default to one thread.
int WorkerCount() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const auto wanted = setting ? std::strtol(setting, nullptr, 10) : 0;
  return wanted > 0 ? static_cast<int>(wanted) : omp_get_num_procs();
}

void ParallelFor(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
#pragma omp parallel num_threads(WorkerCount()) if (count > 1 && !omp_in_parallel())
  {
    const SerialOpenMp serial;
    for (size_t index = next++; index < count; index = next++) {
      try {
        InterruptCheck::Poll();
        body(index);
      } catch (...) {
        failures[index] = std::current_exception();
        next = count;  // Every lower index has been started.
      }
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace quantscope
