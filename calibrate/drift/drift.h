// Whether the ranges of a deployed net still fit the data that it sees.
//
// The dumps are taken in order of time and judged in windows. A window is one dump, or several
// where one alone holds too few samples or there are too many to show.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "calibrate/drift/baseline.h"
#include "calibrate/drift/range_use.h"

namespace quantscope {

struct TensorDrift {
  Reference reference;
  bool is_input = false;
  RangeUse calibrated;
  // These two have an entry for each window.
  std::vector<RangeUse> uses;
  std::vector<Change> changes;
  Histogram histogram;  // In the window that is reported.
};

struct Drift {
  struct Window {
    std::string name;
    bool fits = true;
  };

  std::vector<Window> windows;
  size_t reported = 0;  // The latest window that does not fit, or else the latest of all.
  std::vector<TensorDrift> tensors;  // In the net's order.
  std::vector<std::string> warnings;

  bool fits() const { return windows[reported].fits; }
  // The first that has moved in the reported window, from which the rest follow. Null if it fits.
  const TensorDrift* cause() const;
};

// `dump_at` is called once for each index, from any thread. Throws Error.
Drift MeasureDrift(const Baseline& baseline, size_t dumps,
                   const std::function<Dump(size_t)>& dump_at);

// Puts periodic dumps in the order of their numbers, which a shell does not, with their final dump
// after them. Other files keep their order.
std::vector<std::filesystem::path> InOrderOfTime(std::span<const std::filesystem::path> paths);

}  // namespace quantscope
