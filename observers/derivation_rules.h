// Which tensors of a net hold only values that other tensors held before them.
#pragma once

#include <vector>

#include "caffe2/core/net.h"
#include "quant/dump.h"

namespace quantscope {

struct DerivationRule {
  // Tensors whose values it holds, in some order. Empty if it must be counted by itself.
  std::vector<size_t> sources;
  bool rectifies = false;  // Negative values become zeros.
  bool certain = false;  // Once its source is written, nothing can keep its operator from running.
  bool operator==(const DerivationRule&) const = default;
};

// A rule for each of `tensors`, or none at all if the net can change a blob without saying so.
std::vector<DerivationRule> FindDerivationRules(caffe2::NetBase& net,
                                                const std::vector<TensorRecord>& tensors);

}  // namespace quantscope
