// The binning rule, shared by scalar, SIMD and CUDA code.
//
// A float's magnitude bits, read as an integer, grow with its absolute value. A bin is that integer
// without its lowest `shift` bits, so dropping one more bit merges neighbours exactly. Each sign
// keeps the smallest shift at which its magnitudes span at most kBinsPerSign bins: a function of
// the values alone, which is what makes a histogram order-free.
#pragma once

#include <cstdint>

#include "quant/host_device.h"

namespace quantscope::binning {

inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kInfinity = 0x7F800000;  // Larger magnitudes are NaN.
inline constexpr uint32_t kBinsPerSign = 8192;

// The smallest and largest magnitude among one sign's finite, non-zero values.
struct Extent {
  uint32_t low = kInfinity;
  uint32_t high = 0;

  QUANTSCOPE_HOST_DEVICE constexpr bool empty() const { return low > high; }

  QUANTSCOPE_HOST_DEVICE constexpr Extent Union(Extent other) const {
    return {low < other.low ? low : other.low, high > other.high ? high : other.high};
  }

  // `shift` may be any value known not to exceed the result.
  QUANTSCOPE_HOST_DEVICE constexpr int Shift(int shift = 0) const {
    while (!empty() && (high >> shift) - (low >> shift) >= kBinsPerSign) ++shift;
    return shift;
  }

  bool operator==(const Extent&) const = default;
};

inline constexpr uint32_t kRingMask = kBinsPerSign - 1;

// Counters form a ring, so a range that grows moves none of them until the shift changes.
// The sign bit, if present, falls outside the mask.
QUANTSCOPE_HOST_DEVICE constexpr uint32_t RingSlot(uint32_t bits, int shift) {
  return (bits >> shift) & kRingMask;
}

}  // namespace quantscope::binning
