// Working on a tensor channel by channel.
#pragma once

#include "convert/graph/arrays.h"

namespace quantscope::convert {

// A tensor seen as [before, channels, after]. Without an axis it is one channel.
struct AroundAxis {
  AroundAxis(const Dims& dims, int axis)
      : before(axis == kNone ? 1 : Product(std::span(dims).first(axis))),
        channels(axis == kNone ? 1 : dims[axis]),
        after(Product(std::span(dims).subspan(axis + 1))) {}

  int64_t before;
  int64_t channels;
  int64_t after;
};

Array SumByChannel(const Tensor& tensor, int axis);
Array SumSquaresByChannel(const Tensor& tensor, int axis);
Array CountNonZeroByChannel(const Tensor& tensor, int axis);

// Lowers `lows` and raises `highs` to cover each channel. NaN is passed over.
void CoverChannels(const Tensor& tensor, int axis, Array& lows, Array& highs);

// tensor * scales + shifts, with one scale and one shift for each channel.
Tensor ScaleChannels(const Tensor& tensor, int axis, const Array& scales, const Array& shifts);

// For a Conv or FC, gives each column the number of the input channel that it reads, as
// [groups, columns].
Matrix SpreadOverColumns(const Graph& graph, const Node& node, const Array& by_channel);

// What a Conv or FC adds to each channel of its result, for an input that is the same at every
// position. Padding is left out of account.
Array ResponseTo(const Graph& graph, const Node& node, const Array& by_channel);

}  // namespace quantscope::convert
