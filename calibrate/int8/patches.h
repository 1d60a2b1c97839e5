// The inputs that a Conv or FC multiplies by its weights at some of its output positions.
#pragma once

#include <span>

#include "caffe2/core/tensor.h"
#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// How many output positions the node has on this input: uint8, and channels-last for a Conv.
int64_t CountPositions(const Node& node, const caffe2::Tensor& input);

// uint8 [positions, groups, columns], with the columns in the operator's order.
at::Tensor GatherPatches(const Node& node, const caffe2::Tensor& input, uint8_t zero_point,
                         std::span<const int64_t> positions);

}  // namespace quantscope::int8
