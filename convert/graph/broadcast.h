// Broadcasting of float tensors, and the sum that undoes it. Both shapes have the same rank.
#pragma once

#include "convert/graph/tensor.h"

namespace quantscope::convert {

// Repeats the tensor along its axes of length 1.
Tensor BroadcastTo(const Tensor& tensor, const Dims& dims);

// Adds up along the axes whose length in `dims` is 1.
Tensor SumTo(const Tensor& tensor, const Dims& dims);

}  // namespace quantscope::convert
