// Channels-last execution: which nodes allow it, and what it does to their weights.
#pragma once

#include <cstdint>
#include <vector>

#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// The sides of a node that are channels-last when it runs transposed. Neither: it cannot.
struct Sides {
  bool inputs = false;
  bool outputs = false;

  bool any() const { return inputs || outputs; }
};

Sides TransposableSides(const Graph& graph, const Node& node);

// Where an axis of the user's layout lies once channels are last.
int TransposedAxis(int axis, int rank);

// A view of a contiguous tensor as [before, channels, after].
at::Tensor AroundChannels(const at::Tensor& tensor, int axis);

bool RunsChannelsLast(const Graph& graph, const Node& node);

// A [rows, columns] matrix of a Conv or FC, in the shape and order that its operator reads.
at::Tensor ArrangeMatrix(const Graph& graph, const Node& node, const at::Tensor& matrix);

// The column of the node's matrix that lies at each position of an arranged row.
std::vector<int64_t> ArrangedColumns(const Graph& graph, const Node& node);

// Spreads one number for each input channel over the columns that read it: [groups, columns].
at::Tensor SpreadOverColumns(const Graph& graph, const Node& node, const at::Tensor& by_channel);

}  // namespace quantscope::int8
