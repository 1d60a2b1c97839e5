// The histograms of a ranges-only dump: just a min, a max and the non-finite counts.
#pragma once

#include "quant/histogram.h"

namespace quantscope {

Histogram KeepRange(const Histogram& histogram);

// As KeepRange after Histogram::Add, without the cost of counting.
void AddToRange(const void* values, size_t count, ElementType type, Histogram& range);

}  // namespace quantscope
