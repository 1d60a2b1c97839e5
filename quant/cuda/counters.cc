#include "quant/cuda/counters.h"

#include <bit>

#include "quant/count_kernel.h"
#include "quant/histogram.h"

namespace quantscope::cuda {

Histogram ToHistogram(const Counters& counters) {
  Histogram::State state{.zeros = counters.values - counters.nans - counters.infinities,
                         .nans = counters.nans,
                         .infinities = counters.infinities};
  Tally range;
  for (const Sign sign : kSigns) {
    const binning::Extent extent = counters.extents[sign];
    if (extent.empty()) continue;
    Bins::Side& side = state.sides[sign];
    side.extent = extent;
    const int shift = extent.Shift();
    for (uint32_t bin = extent.low >> shift; bin <= extent.high >> shift; ++bin) {
      side.counts.push_back(counters.rings[sign][binning::RingSlot(bin << shift, shift)]);
      state.zeros -= side.counts.back();
    }
    range.Include(sign, extent);
  }
  if (state.zeros != 0) range.Include(0);
  state.min = range.min;
  state.max = range.max;
  return Histogram(state);
}

}  // namespace quantscope::cuda
