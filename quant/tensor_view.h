// Feeds histograms from tensors of any layout, without copying the whole tensor.
#pragma once

#include <cstdint>
#include <vector>

#include "quant/histogram.h"

namespace quantscope {

struct TensorView {
  struct Axis {
    int64_t size;
    int64_t stride;  // In bytes; may be zero or negative.
  };

  const void* data;
  ElementType type;
  std::vector<Axis> axes;

  static TensorView Contiguous(const void* data, ElementType type, std::span<const int64_t> shape);
};

void AddTensor(const TensorView& tensor, Histogram& histogram);

// Adds each slice along `axis` (negative counts from the end) to its own histogram. An empty
// `channels` is sized to fit. Throws Error, and adds nothing, if the axis or its size is wrong.
void AddChannels(const TensorView& tensor, int axis, std::vector<Histogram>& channels);

// The check and sizing that AddChannels does.
void FitChannels(size_t count, std::vector<Histogram>& channels);

}  // namespace quantscope
