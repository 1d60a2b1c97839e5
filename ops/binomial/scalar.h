// The sampler one sample at a time: for CUDA threads, and as the reference for the SIMD code.
//
// rule-inl.h is written over the types and functions defined here. lanes-inl.h defines the same
// ones over vectors. Each is one exactly rounded operation, so all devices agree to the bit.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "quant/host_device.h"

namespace quantscope::binomial::scalar {

using Real = double;
using Word = uint64_t;
using Mask = bool;

using std::floor;
using std::sqrt;

QUANTSCOPE_HOST_DEVICE inline bool Any(Mask mask) { return mask; }
QUANTSCOPE_HOST_DEVICE inline Real Select(Mask mask, Real yes, Real no) { return mask ? yes : no; }
QUANTSCOPE_HOST_DEVICE inline Word Select(Mask mask, Word yes, Word no) { return mask ? yes : no; }
QUANTSCOPE_HOST_DEVICE inline Real Abs(Real x) { return std::fabs(x); }

// Conversions of values, with words read as two's complement.
QUANTSCOPE_HOST_DEVICE inline Real ToReal(Word x) { return static_cast<int64_t>(x); }
QUANTSCOPE_HOST_DEVICE inline Word ToWord(Real x) { return static_cast<int64_t>(x); }

QUANTSCOPE_HOST_DEVICE inline Word BitsOf(Real x) {
  Word bits;
  std::memcpy(&bits, &x, sizeof bits);
  return bits;
}

QUANTSCOPE_HOST_DEVICE inline Real FromBits(Word bits) {
  Real x;
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

// The 64-bit product of the low halves.
QUANTSCOPE_HOST_DEVICE inline Word MultiplyLow(Word a, Word b) {
  return Word{static_cast<uint32_t>(a)} * static_cast<uint32_t>(b);
}

#include "ops/binomial/rule-inl.h"

// `words(attempt)` gives Words. Whatever it gives, the result is in [0, n].
template <typename Sampler, typename Generator>
QUANTSCOPE_HOST_DEVICE int64_t Draw(const Sampler& sampler, Generator words) {
  for (int attempt = 0;; ++attempt) {
    const Attempt result = sampler.Try(words(attempt));
    if (result.accepted || attempt + 1 == kMaxAttempts) return result.sample;
  }
}

template <typename Generator>
QUANTSCOPE_HOST_DEVICE int64_t Sample(int64_t n, double p, Generator words) {
  const Trials trials(n, p);
  return trials.NeedsBtrs() ? Draw(Btrs(trials), words) : Draw(Inversion(trials), words);
}

}  // namespace quantscope::binomial::scalar
