#include "calibrate/parallel.h"

#include <ATen/Parallel.h>
#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <vector>

// Weak, because Caffe2 can be built on another BLAS.
extern "C" [[gnu::weak]] int MKL_Set_Num_Threads_Local(int threads);

namespace quantscope {

// Caffe2 sets OpenMP's own default to one thread.
int WorkerCount() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const auto wanted = setting ? std::strtol(setting, nullptr, 10) : 0;
  return wanted > 0 ? static_cast<int>(wanted) : omp_get_num_procs();
}

SerialLibraries::SerialLibraries() : openmp_threads_(omp_get_max_threads()) {
  at::get_num_threads();  // ATen's first use on a thread would otherwise undo what follows.
  omp_set_num_threads(1);
  if (MKL_Set_Num_Threads_Local) mkl_threads_ = MKL_Set_Num_Threads_Local(1);
}

SerialLibraries::~SerialLibraries() {
  if (MKL_Set_Num_Threads_Local) MKL_Set_Num_Threads_Local(mkl_threads_);
  omp_set_num_threads(openmp_threads_);
}

void ParallelFor(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::exception_ptr> failures(count);
#pragma omp parallel num_threads(WorkerCount()) if (count > 1 && !omp_in_parallel())
  {
    const SerialLibraries serial;
#pragma omp for schedule(dynamic)
    for (size_t index = 0; index < count; ++index) {
      try {
        body(index);
      } catch (...) {
        failures[index] = std::current_exception();
      }
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace quantscope
