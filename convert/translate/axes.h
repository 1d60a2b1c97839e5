// Lists of axes, as operators of both kinds take them.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "convert/graph/tensor.h"

namespace quantscope::convert::translate {

// The numbers from `first` up to, but without, `end`.
inline Dims Range(int64_t first, int64_t end) {
  Dims numbers(std::max<int64_t>(end - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// The order in which a transposition swaps two axes.
inline Dims Swapping(int rank, int64_t one, int64_t other) {
  Dims order = Range(0, rank);
  std::swap(order[one], order[other]);
  return order;
}

}  // namespace quantscope::convert::translate
