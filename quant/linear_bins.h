// Equal bins over [min, max], the last one closed: the form that text dumps and plots use.
#pragma once

#include <cstdint>
#include <vector>

#include "quant/histogram.h"

namespace quantscope {

struct LinearBins {
  double min = 0;
  double max = 0;
  std::vector<uint64_t> counts;
};

// Throws Error unless 1 <= nbins <= limits::kMaxLinearBins.
void CheckBinCount(int64_t nbins);

// The counts add up to histogram.count() exactly.
LinearBins ToLinearBins(const Histogram& histogram, size_t nbins);

// Spreads each count evenly over its bin. No counts at all stand for the two values min and max.
// An end that is NaN or infinite gives a histogram with no finite value, and min > max an empty
// one.
Histogram FromLinearBins(const LinearBins& bins);

}  // namespace quantscope
