// A loop whose rounds are independent, shared out among threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <vector>

namespace quantscope {

class SharedLoop {
 public:
  SharedLoop(size_t count, std::function<void(size_t)> body)
      : body_(std::move(body)), failures_(count) {}

  // Takes rounds until none is left, or one has thrown. Each thread that helps calls it.
  void Work() noexcept;
  // Throws the exception of the lowest index, as a plain loop would have.
  void Rethrow() const;

 private:
  std::function<void(size_t)> body_;
  std::vector<std::exception_ptr> failures_;
  std::atomic<size_t> next_ = 0;
};

// OMP_NUM_THREADS, or else the number of cores that this process may use.
int WorkerCount();

// Runs `body` for 0 .. count - 1, where each round is the work of `histograms_each`. Long loops
// start threads of their own, since OpenMP's do not survive a fork of the program that we observe.
void ForEachHistogram(size_t count, std::function<void(size_t)> body, size_t histograms_each = 1);

}  // namespace quantscope
