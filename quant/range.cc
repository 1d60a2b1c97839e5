#include "quant/range.h"

#include "quant/count_kernel.h"

namespace quantscope {
namespace {

Histogram Extended(const Histogram& histogram, Tally more) {
  Histogram range;
  const double min = std::min(more.min, histogram.min());
  const double max = std::max(more.max, histogram.max());
  range.AddRepeated(min, min <= max);
  range.AddRepeated(max, min <= max);
  range.AddRepeated(std::numeric_limits<double>::quiet_NaN(), histogram.nan_count() + more.nans);
  range.AddRepeated(std::numeric_limits<double>::infinity(),
                    histogram.inf_count() + more.infinities);
  return range;
}

}  // namespace

Histogram KeepRange(const Histogram& histogram) { return Extended(histogram, {}); }

void AddToRange(const void* values, size_t count, ElementType type, Histogram& range) {
  const Tally tally = FindRange(values, count, type);
  if (tally.min < range.min() || tally.max > range.max() || tally.nans + tally.infinities != 0) {
    range = Extended(range, tally);
  }
}

}  // namespace quantscope
