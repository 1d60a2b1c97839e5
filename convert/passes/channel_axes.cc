#include "convert/passes/channel_axes.h"

#include <algorithm>
#include <ranges>

namespace quantscope::convert {
namespace {

// Whether the node's output has its channels where this input has them.
bool Follows(const Graph& graph, const Node& node, const Value& input) {
  if (!input.is_activation() || input.rank() != graph.output(node).rank()) return false;
  if (node.is_elementwise() || node.kind == Kind::kSum || node.kind == Kind::kConcat) return true;
  return &input == &graph.input(node) && node.kind != Kind::kReshape &&
         (node.kind == Kind::kClamp || node.kind == Kind::kIdentity ||
          node.keeps != Node::Keeps::kNothing);
}

// Where a node would have this input's channels, given those of its output.
int WantedAxis(const Graph& graph, const Node& node, const Value& input) {
  const int axis = graph.output(node).channel_axis;
  if (node.kind == Kind::kTranspose)
    return axis == kNone || node.axes[axis] == 0 ? kNone : node.axes[axis];
  if (node.kind == Kind::kFC) {
    // Its columns can be matched to channels that come first or last among the axes it flattens.
    const int first = FirstFlattenedAxis(node, input.rank());
    const int last = input.rank() - 1;
    if (first == last || input.channel_axis == last) return last;
    return input.channel_axis == first ? first : kNone;
  }
  return node.has_bias() || node.is_pool() || Follows(graph, node, input) ? axis : kNone;
}

void SpreadForwards(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    int axis = OwnChannelAxis(graph, node);
    for (const ValueId id : node.inputs) {
      const Value& input = graph.values[id];
      if (axis == kNone && Follows(graph, node, input)) axis = input.channel_axis;
    }
    if (node.kind == Kind::kTranspose) {
      const auto moved = std::ranges::find(node.axes, graph.input(node).channel_axis);
      if (moved != node.axes.end() && moved != node.axes.begin()) axis = moved - node.axes.begin();
    }
    for (const ValueId id : node.outputs) {
      Value& output = graph.values[id];
      const bool alike = output.is_activation() && output.rank() == graph.output(node).rank();
      if (alike && output.channel_axis == kNone) output.channel_axis = axis;
    }
  }
}

// An axis that is still open follows its reader, as with a Relu on an input before a Conv.
void SpreadBackwards(Graph& graph) {
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (node.outputs.empty()) continue;
    for (const ValueId id : node.inputs) {
      Value& input = graph.values[id];
      if (input.is_activation() && input.channel_axis == kNone) {
        input.channel_axis = WantedAxis(graph, node, input);
      }
    }
  }
}

void SeparateDisagreements(Graph& graph) {
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    const bool insists =
        node.has_bias() || node.is_pool() || node.passes_levels() || node.kind == Kind::kSum;
    for (ValueId& input : node.inputs) {
      if (!insists) break;
      const int wanted = WantedAxis(graph, node, graph.values[input]);
      if (graph.values[input].channel_axis == wanted) continue;
      const ValueId twin = graph.AddTwin(input);
      graph.values[twin].channel_axis = wanted;
      nodes.push_back({.kind = Kind::kIdentity, .inputs = {input}, .outputs = {twin}});
      input = twin;
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

int OwnChannelAxis(const Graph& graph, const Node& node) {
  const int last = graph.output(node).rank() - 1;
  if (node.kind == Kind::kConv || node.is_pool()) return node.window.channels_last ? last : 1;
  if (node.kind == Kind::kAffine && node.axis != kLastAxis) return node.axis;
  return node.has_bias() || node.kind == Kind::kLookup ? last : kNone;
}

void AssignChannelAxes(Graph& graph) {
  SpreadForwards(graph);
  SpreadBackwards(graph);
  SpreadForwards(graph);
  SeparateDisagreements(graph);
}

}  // namespace quantscope::convert
