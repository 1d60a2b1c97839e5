// Binomial samples on the current GPU, equal to those of cpu.h. All pointers are device memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "ops/binomial/problem.h"

namespace quantscope::binomial {

// Waits for the stream. `scratch` is room for one int.
bool IsValidOnDevice(const Problem& problem, int* scratch, cudaStream_t cuda_stream);

// Only enqueues work. Invalid operands give meaningless samples, but every loop still ends.
void SampleOnDevice(const Problem& problem, Stream stream, int64_t* out, cudaStream_t cuda_stream);

}  // namespace quantscope::binomial
