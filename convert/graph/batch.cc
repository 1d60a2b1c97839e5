#include "convert/graph/batch.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string_view>

namespace quantscope {
namespace {

std::string_view BytesOf(const Tensor& tensor) { return {tensor.data<char>(), tensor.bytes()}; }

}  // namespace

int64_t SampleCount(std::span<const int64_t> first_axes) {
  int64_t count = 1;
  for (const int64_t rows : first_axes) {
    if (rows != 1 && (count <= 1 || (rows > 0 && rows < count))) count = rows;
  }
  return count;
}

int64_t SampleCount(const Batch& batch) {
  Dims first_axes;
  for (const auto& [name, tensor] : batch) {
    if (tensor.rank() > 0) first_axes.push_back(tensor.dims()[0]);
  }
  return SampleCount(first_axes);
}

int64_t SampleCount(std::span<const Batch> batches) {
  int64_t total = 0;
  for (const Batch& batch : batches) total += SampleCount(batch);
  return total;
}

bool HasOneRowPerSample(const Batch& batch) {
  const int64_t count = SampleCount(batch);
  bool has_rows = false;
  for (const auto& [name, tensor] : batch) {
    if (tensor.rank() == 0) continue;
    if (tensor.dims()[0] != count) return false;
    has_rows = true;
  }
  return has_rows;
}

Batch SliceSamples(const Batch& batch, int64_t first, int64_t count) {
  Batch slice;
  for (const auto& [name, tensor] : batch) {
    slice[name] = tensor.rank() == 0 ? tensor : tensor.Rows(first, count);
  }
  return slice;
}

bool CanJoin(const Batch& a, const Batch& b) {
  return std::ranges::equal(a, b, [](const auto& ours, const auto& theirs) {
    const Tensor& x = ours.second;
    const Tensor& y = theirs.second;
    if (ours.first != theirs.first || x.type() != y.type() || x.rank() != y.rank()) return false;
    if (x.rank() == 0) return BytesOf(x) == BytesOf(y);
    return std::equal(x.dims().begin() + 1, x.dims().end(), y.dims().begin() + 1);
  });
}

Batch Join(std::span<const Batch> batches) {
  Batch joined = batches.front();
  for (auto& [name, tensor] : joined) {
    if (tensor.rank() == 0) continue;
    Dims dims = tensor.dims();
    dims[0] = SampleCount(batches);
    tensor = Tensor(tensor.type(), std::move(dims));
    char* next = tensor.data<char>();
    for (const Batch& batch : batches) next = std::ranges::copy(BytesOf(batch.at(name)), next).out;
  }
  return joined;
}

Batch WithFiniteValues(Batch batch) {
  const auto is_bad = [](float value) { return !std::isfinite(value); };
  for (auto& [name, tensor] : batch) {
    if (!tensor.is_float() || std::ranges::none_of(tensor.floats(), is_bad)) continue;
    tensor = tensor.Clone();
    std::ranges::replace_if(tensor.floats(), is_bad, 0.0F);
  }
  return batch;
}

uint64_t ContentHash(const Batch& batch) {
  uint64_t hash = 0;
  const auto absorb = [&](uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio, which mixes well.
    hash ^= hash >> 29;
  };
  for (const auto& [name, tensor] : batch) {
    std::ranges::for_each(tensor.dims(), absorb);
    absorb(std::hash<std::string_view>()(BytesOf(tensor)));
  }
  return hash;
}

std::string Describe(const Batch& batch) {
  std::vector<std::string> inputs;
  for (const auto& [name, tensor] : batch) {
    inputs.push_back(
        fmt::format("{} of type {} and shape {}", name, NameOf(tensor.type()), tensor.dims()));
  }
  return fmt::to_string(fmt::join(inputs, " and "));
}

}  // namespace quantscope
