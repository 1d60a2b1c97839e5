// The vector kernel behind Histogram::Add, compiled for each SIMD target and chosen at run time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "quant/bins.h"
#include "quant/element_type.h"

namespace quantscope {

// What the bins do not record about some values.
struct Tally {
  uint64_t zeros = 0;
  uint64_t nans = 0;
  uint64_t infinities = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();

  void Include(double value) {
    min = std::min(min, value);
    max = std::max(max, value);
  }
};

// Adds the finite, non-zero values to `bins`, reading each value once.
Tally CountValues(const void* values, size_t count, ElementType type, Bins& bins);

// The same without any bins, and so much faster. Leaves zeros uncounted.
Tally FindRange(const void* values, size_t count, ElementType type);

}  // namespace quantscope
