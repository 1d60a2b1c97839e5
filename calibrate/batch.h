#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "caffe2/core/tensor.h"

namespace quantscope {

// One CPU tensor per input blob, with samples along the first axis.
using Batch = std::map<std::string, caffe2::Tensor>;

inline int64_t SampleCount(const Batch& batch) {
  return batch.empty() || batch.begin()->second.dim() == 0 ? 0 : batch.begin()->second.size(0);
}

// Gives the next batch, or nothing at the end.
using BatchSource = std::function<std::optional<Batch>()>;

}  // namespace quantscope
