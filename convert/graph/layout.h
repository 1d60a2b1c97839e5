// Running channels-last a net that was given channels-first, as the int8 engines of CPUs prefer.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/graph/graph.h"

namespace quantscope::convert {

// The sides of a node that are channels-last when it runs transposed. With neither, it cannot.
struct Sides {
  bool inputs = false;
  bool outputs = false;

  bool any() const { return inputs || outputs; }
};

// Whether the value is sure to have its channels second, and one to three axes after them.
bool IsChannelsFirst(const Value& value);

// Both sides if all the node's activations are channels-first. For a transposition that the user
// wrote, the one side on which having the other layout would leave it nothing to do.
Sides ChannelsFirstSides(const Graph& graph, const Node& node);

// Where an axis of the user's layout lies once channels are last.
int TransposedAxis(int axis, int rank);

bool RunsChannelsLast(const Graph& graph, const Node& node);

// A Conv's or FC's [rows, columns] matrix, of any type, in the shape and order that suit the layout
// of its input.
Tensor ArrangeMatrix(const Graph& graph, const Node& node, const Tensor& matrix,
                     bool channels_last);

// The column of the node's matrix that lies at each position of an arranged row.
std::vector<int64_t> ArrangedColumns(const Graph& graph, const Node& node, bool channels_last);

}  // namespace quantscope::convert
