// Threads without effect on the result.
//
// BLAS rounds differently with each thread count, so the libraries run on one thread, and
// calibration spreads work over cores itself, in parts that do not depend on how many there are.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "quant/shared_loop.h"

namespace quantscope {

// While it lives, libraries that use OpenMP start no threads from this one.
class SerialOpenMp {
 public:
  SerialOpenMp();
  ~SerialOpenMp();
  SerialOpenMp(const SerialOpenMp&) = delete;
  SerialOpenMp& operator=(const SerialOpenMp&) = delete;

 private:
  int threads_;
};

// While it lives, ParallelFor on this thread calls `check` every so often, and stops if it throws.
// That is how Ctrl-C reaches a long job that was called from Python.
class InterruptCheck {
 public:
  explicit InterruptCheck(std::function<void()> check);
  ~InterruptCheck();
  InterruptCheck(const InterruptCheck&) = delete;
  InterruptCheck& operator=(const InterruptCheck&) = delete;

  // Calls this thread's check, if it has one that is due.
  static void Poll();

 private:
  std::function<void()> check_;
  std::chrono::steady_clock::time_point due_;
  InterruptCheck* outer_;
};

// Runs `body` for 0 .. count - 1 on the workers, and rethrows the exception of the lowest index.
// Unless the work is `shared`, it is all done in order on this thread.
void ParallelFor(size_t count, const std::function<void(size_t)>& body, bool shared = true);

}  // namespace quantscope
