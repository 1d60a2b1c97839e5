// A histogram as it lies in device memory.
#pragma once

#include <cstdint>

#include "quant/binning.h"

namespace quantscope {
class Histogram;
}

namespace quantscope::cuda {

// Arrays of two are indexed by the sign bit. Zeros are whatever `values` holds beyond the rest.
struct Counters {
  binning::Extent extents[2];  // Those that the rings are binned for.
  binning::Extent grown[2];    // Ahead of `extents` only while a kernel runs.
  uint64_t values = 0;
  uint64_t nans = 0;
  uint64_t infinities = 0;
  uint64_t rings[2][binning::kBinsPerSign] = {};
};

Histogram ToHistogram(const Counters& counters);

}  // namespace quantscope::cuda
