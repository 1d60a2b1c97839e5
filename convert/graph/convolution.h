// A Conv or FC as the matrix product that it is: result = weight * patches + bias, where a patch
// holds the inputs that one position of the output reads.
#pragma once

#include <span>

#include "convert/graph/arrays.h"

namespace quantscope::convert {

// The node's result before its clamp.
Tensor ApplyMatrix(const Node& node, const Tensor& input);

// The gradient for an input of this shape, from the gradient for the result.
Tensor ApplyMatrixBackwards(const Node& node, const Dims& input, const Tensor& gradient);

// How many patches the node takes from this input.
int64_t CountPatches(const Node& node, const Tensor& input);

// Copies the patches at these ascending positions into the columns of `patches`, which has a row
// for each column of each group of the weights.
void CopyPatches(const Node& node, const Tensor& input, std::span<const int64_t> positions,
                 Eigen::Ref<Matrix> patches);

// Copies the results at the same positions, with a row for each channel.
void CopyResults(const Tensor& result, int channel_axis, std::span<const int64_t> positions,
                 Eigen::Ref<Matrix> results);

// A Conv's or pool's tensor with its channels after the first axis, and back in the node's layout.
Tensor ToChannelsFirst(const Window& window, const Tensor& tensor);
Tensor FromChannelsFirst(const Window& window, const Tensor& tensor);

// The extents between the first axis and the channels, or after them.
std::span<const int64_t> SpatialExtents(const Window& window, const Dims& dims);

}  // namespace quantscope::convert
