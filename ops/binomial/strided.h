// One CUDA thread's share of a problem: the elements first, first + stride, and so on.
#pragma once

#include <cstdint>

#include "ops/binomial/problem.h"
#include "ops/binomial/scalar.h"

namespace quantscope::binomial {

struct Share {
  int64_t first;
  int64_t stride;
};

QUANTSCOPE_HOST_DEVICE inline bool ShareIsValid(Role role, const Operand& operand, Share share) {
  return operand.Visit([&](const auto* values) {
    bool valid = true;
    for (int64_t i = share.first; i < operand.broadcast.operand_count(); i += share.stride) {
      valid &= IsValid(role, values[i]);
    }
    return valid;
  });
}

// One loop serves both retries and new elements, so that a warp does not wait for its unluckiest
// thread at every element. `attempt_at(i, words)` makes one attempt at element i.
template <typename AttemptAt>
QUANTSCOPE_DEVICE void DrawShare(int64_t count, Stream stream, Share share, int64_t* out,
                                 AttemptAt attempt_at) {
  int attempt = 0;
  for (int64_t i = share.first; i < count;) {
    const scalar::Attempt result =
        attempt_at(i, scalar::Philox(stream.seed, stream.position + i, attempt));
    if (result.accepted || ++attempt == scalar::kMaxAttempts) {
      out[i] = static_cast<int64_t>(result.sample);
      i += share.stride;
      attempt = 0;
    }
  }
}

QUANTSCOPE_DEVICE scalar::Trials TrialsAt(const Problem& problem, int64_t i) {
  return {problem.n.At<uint64_t>(i), problem.p.At<double>(i)};
}

// Requires problem.has_one_pair(), and sets the sampler up once.
QUANTSCOPE_DEVICE void SampleOnePair(const Problem& problem, Stream stream, Share share,
                                     int64_t* out) {
  const auto draw_with = [&](const auto& sampler) {
    DrawShare(problem.count, stream, share, out,
              [&](int64_t, const scalar::Words& words) { return sampler.Try(words); });
  };
  const scalar::Trials trials = TrialsAt(problem, 0);
  trials.NeedsBtrs() ? draw_with(scalar::Btrs(trials)) : draw_with(scalar::Inversion(trials));
}

QUANTSCOPE_DEVICE void SampleManyPairs(const Problem& problem, Stream stream, Share share,
                                       int64_t* out) {
  DrawShare(problem.count, stream, share, out, [&](int64_t i, const scalar::Words& words) {
    const scalar::Trials trials = TrialsAt(problem, i);
    return trials.NeedsBtrs() ? scalar::Btrs(trials).Try(words)
                              : scalar::Inversion(trials).Try(words);
  });
}

}  // namespace quantscope::binomial
