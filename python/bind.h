// The parts of the extension module `_core`, which needs no Caffe2.
#pragma once

#include <pybind11/pybind11.h>

#include <mutex>

#include "quant/histogram.h"

namespace quantscope {

// Python's Histogram. It counts without the GIL, so it needs a lock of its own.
class SharedHistogram {
 public:
  explicit SharedHistogram(Histogram histogram = {}) : histogram_(std::move(histogram)) {}

  // `use` must not take the GIL.
  template <typename Use>
  auto With(Use use) {
    const std::scoped_lock lock(mutex_);
    return use(histogram_);
  }
  Histogram Copy() {
    return With([](const Histogram& histogram) { return histogram; });
  }

 private:
  std::mutex mutex_;
  Histogram histogram_;
};

void BindParams(pybind11::module_& module);
void BindHistogram(pybind11::module_& module);
void BindDump(pybind11::module_& module);
void BindDrift(pybind11::module_& module);

}  // namespace quantscope
