// Threads without effect on the result.
//
// BLAS rounds differently with each thread count, so the libraries run on one thread, and
// calibration spreads work over cores itself, in parts that do not depend on how many there are.
#pragma once

#include <cstddef>
#include <functional>

namespace quantscope {

// While it lives, Caffe2, ATen, MKL and oneDNN start no threads from this one.
class SerialLibraries {
 public:
  SerialLibraries();
  ~SerialLibraries();
  SerialLibraries(const SerialLibraries&) = delete;
  SerialLibraries& operator=(const SerialLibraries&) = delete;

 private:
  int openmp_threads_;
  int mkl_threads_ = 0;
};

// OMP_NUM_THREADS, or else the number of cores.
int WorkerCount();

// Runs `body` for 0 .. count - 1 on the workers, and rethrows the exception of the lowest index.
void ParallelFor(size_t count, const std::function<void(size_t)>& body);

}  // namespace quantscope
