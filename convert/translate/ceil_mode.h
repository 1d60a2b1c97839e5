// A pool that rounds its number of windows up, restated as one that rounds down.
#pragma once

#include <algorithm>
#include <cstdint>

namespace quantscope::convert::translate {

// The padding after an axis that gives the same windows at every length. Another `stride - 1` of it
// rounds up, and at most `kernel - 1` keeps out a window that would start past the input.
inline int64_t PaddingThatRoundsUp(int64_t padding, int64_t kernel, int64_t stride) {
  return std::min(padding + stride - 1, kernel - 1);
}

}  // namespace quantscope::convert::translate
