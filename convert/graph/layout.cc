#include "convert/graph/layout.h"

#include <algorithm>
#include <numeric>

namespace quantscope::convert {

bool IsChannelsFirst(const Value& value) {
  return value.is_activation() && value.fixed_rank && value.rank() >= 3 && value.rank() <= 5 &&
         value.channel_axis == 1;
}

Sides ChannelsFirstSides(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.empty() || graph.TouchesFrozen(node)) return {};
  if (node.kind == Kind::kTranspose) {
    const int rank = graph.input(node).rank();
    bool to_last = true;
    bool to_first = true;
    for (int axis = 0; axis < rank; ++axis) {
      to_last = to_last && node.axes[TransposedAxis(axis, rank)] == axis;
      to_first = to_first && node.axes[axis] == TransposedAxis(axis, rank);
    }
    if (to_last && IsChannelsFirst(graph.input(node))) return {.inputs = true};
    return {.outputs = to_first && IsChannelsFirst(graph.output(node))};
  }
  const bool through =
      IsChannelsFirst(graph.output(node)) && std::ranges::all_of(node.inputs, [&](ValueId id) {
        const Value& value = graph.values[id];
        return value.is_constant ||
               (IsChannelsFirst(value) && value.rank() == graph.output(node).rank());
      });
  return {through, through};
}

int TransposedAxis(int axis, int rank) { return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1; }

bool RunsChannelsLast(const Graph& graph, const Node& node) {
  return node.transposed || graph.input(node).channel_axis == graph.input(node).rank() - 1;
}

Tensor ArrangeMatrix(const Graph& graph, const Node& node, const Tensor& matrix,
                     bool channels_last) {
  const int64_t rows = matrix.dims()[0];
  if (node.kind == Kind::kFC) {
    if (!channels_last || graph.input(node).channel_axis != 1) return matrix;
    const int64_t channels = graph.input(node).channels();
    return matrix.Reshaped({rows, channels, node.columns() / channels})
        .WithAxisMoved(1, 2)
        .Reshaped(matrix.dims());
  }
  Dims dims{rows, node.columns() / node.window.taps()};
  dims.insert(dims.end(), node.window.kernel.begin(), node.window.kernel.end());
  const Tensor shaped = matrix.Reshaped(dims);
  return channels_last ? shaped.WithAxisMoved(1, shaped.rank() - 1) : shaped;
}

std::vector<int64_t> ArrangedColumns(const Graph& graph, const Node& node, bool channels_last) {
  const Tensor columns(DataType::kInt64, {1, node.columns()});
  std::iota(columns.data<int64_t>(), columns.data<int64_t>() + columns.size(), 0);
  const Tensor arranged = ArrangeMatrix(graph, node, columns, channels_last);
  return {arranged.data<int64_t>(), arranged.data<int64_t>() + arranged.size()};
}

}  // namespace quantscope::convert
