#include "quant/shared_loop.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <thread>

namespace quantscope {

void SharedLoop::Work() noexcept {
  for (size_t index = next_++; index < failures_.size(); index = next_++) {
    try {
      body_(index);
    } catch (...) {
      failures_[index] = std::current_exception();
      next_ = failures_.size();  // Every lower index has been started.
    }
  }
}

void SharedLoop::Rethrow() const {
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

// OpenMP itself cannot be asked, because Caffe2 sets its default to one thread.
int WorkerCount() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const auto wanted = setting ? std::strtol(setting, nullptr, 10) : 0;
  if (wanted > 0) return static_cast<int>(wanted);
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void ForEachHistogram(size_t count, std::function<void(size_t)> body, size_t histograms_each) {
  constexpr size_t kWorthAThread = 64;
  const auto threads = std::min<size_t>(
      {count, count * histograms_each / kWorthAThread, static_cast<size_t>(WorkerCount())});
  SharedLoop loop(count, std::move(body));
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads) {
      helpers.emplace_back([&] { loop.Work(); });
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  loop.Work();
  helpers.clear();
  loop.Rethrow();
}

}  // namespace quantscope
