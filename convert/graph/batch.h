// The inputs of one run of a net.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "convert/graph/tensor.h"

namespace quantscope {

// One tensor for each input, by name.
using Batch = std::map<std::string, Tensor>;

// Gives the next batch, or nothing at the end.
using BatchSource = std::function<std::optional<Batch>()>;

// The length of the inputs' first axes. Where they differ, it is the shortest above 1: a longer one
// lists several items for each sample, and a single entry serves them all.
int64_t SampleCount(std::span<const int64_t> first_axes);
int64_t SampleCount(const Batch& batch);
int64_t SampleCount(std::span<const Batch> batches);

// Whether every input but the scalars has one row for each sample.
bool HasOneRowPerSample(const Batch& batch);

// A view of some samples of a batch that has one row for each. Scalars are kept.
Batch SliceSamples(const Batch& batch, int64_t first, int64_t count);

// Whether two such batches have the same types, scalars and shapes of a sample.
bool CanJoin(const Batch& a, const Batch& b);
Batch Join(std::span<const Batch> batches);

// The batch with zeros in place of NaN and infinity.
Batch WithFiniteValues(Batch batch);

// Depends on the shapes and the elements alone.
uint64_t ContentHash(const Batch& batch);

// Such as "x of type float32 and shape [8, 3]", for messages.
std::string Describe(const Batch& batch);

}  // namespace quantscope
