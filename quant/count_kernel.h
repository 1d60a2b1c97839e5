// The vector kernel behind Histogram::Add, compiled for each SIMD target and chosen at run time.
#pragma once

#include <algorithm>
#include <bit>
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

  void Include(Sign sign, binning::Extent extent) {
    if (extent.empty()) return;
    Include(std::bit_cast<float>(extent.low | (sign * binning::kSignBit)));
    Include(std::bit_cast<float>(extent.high | (sign * binning::kSignBit)));
  }
};

// Adds the finite, non-zero values to `bins`, reading each value once.
Tally CountValues(const void* values, size_t count, ElementType type, Bins& bins);

// The same without any bins, and so much faster. Leaves zeros uncounted.
Tally FindRange(const void* values, size_t count, ElementType type);

}  // namespace quantscope
