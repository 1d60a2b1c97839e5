// Binomial samples on the CPU, with the widest SIMD it has and OpenMP's threads.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ops/binomial/problem.h"

namespace quantscope::binomial {

// Writes two random words for each of the samples named by `indices`. It may be called from
// several threads at once.
using Generator = std::function<void(std::span<const uint64_t> indices, int attempt,
                                     uint64_t* first, uint64_t* second)>;

Generator PhiloxGenerator(Stream stream);

// Requires valid operands. Whatever the generator gives, every sample is in [0, n].
void Sample(const Problem& problem, const Generator& generator, int64_t* out);

}  // namespace quantscope::binomial
