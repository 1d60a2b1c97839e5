#include "convert/passes/linked_channels.h"

namespace quantscope::convert {
namespace {

std::vector<int64_t> FirstChannels(const Graph& graph) {
  std::vector<int64_t> firsts{0};
  for (const Value& value : graph.values) {
    firsts.push_back(firsts.back() + (value.is_activation() ? value.channels() : 0));
  }
  return firsts;
}

// Whether scaling the channels of the node's data scales those of its output alike.
bool Carries(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.empty()) return false;
  const int from = graph.input(node).channel_axis;
  const int to = graph.output(node).channel_axis;
  if (from == kNone || to == kNone) return false;
  if (node.kind == Kind::kTranspose) return node.axes[to] == from;
  if (node.passes_levels() || node.is_pool() || node.kind == Kind::kSum) return true;
  return (node.homogeneous || node.kind == Kind::kIdentity) && from == to &&
         graph.input(node).fixed_channels() && graph.output(node).fixed_channels() &&
         graph.input(node).channels() == graph.output(node).channels();
}

}  // namespace

LinkedChannels::LinkedChannels(const Graph& graph)
    : firsts_(FirstChannels(graph)), links_(firsts_.back()), sets_(firsts_.back()) {
  std::vector<ValueId> fixed = graph.inputs;
  fixed.insert(fixed.end(), graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    if (Carries(graph, node)) {
      Link(graph, node);
      continue;
    }
    if (!AbsorbsInputScales(node))
      fixed.insert(fixed.end(), node.inputs.begin(), node.inputs.end());
    if (!AbsorbsOutputScales(node))
      fixed.insert(fixed.end(), node.outputs.begin(), node.outputs.end());
  }
  for (const ValueId value : fixed) Pin(value);
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (graph.values[value].given_range) Pin(value);
  }

  // ReLU6 clips a widened channel early, which is harmless only where the range does the same. It
  // would clip a narrowed channel late, which is never harmless.
  const std::vector<bool> quantized = QuantizedValues(graph, Uses(graph));
  for (const Node& node : graph.nodes) {
    if (node.clamp == kUnbounded || node.clamp == kRelu) continue;
    if (!quantized[node.outputs[0]]) Pin(node.outputs[0]);
    for (ChannelSet* set : Of(node.outputs[0])) set->largest_divisor = 1;
  }
}

void LinkedChannels::Link(const Graph& graph, const Node& node) {
  int64_t target = firsts_[node.outputs[0]];
  for (const ValueId input : node.inputs) {
    const int64_t count = firsts_[input + 1] - firsts_[input];
    for (int64_t channel = 0; channel < count; ++channel)
      links_.Join(firsts_[input] + channel, target + channel);
    if (node.kind != Kind::kConcat && node.kind != Kind::kSum) break;
    if (node.kind == Kind::kConcat && node.axis == graph.output(node).channel_axis) target += count;
  }
}

std::vector<ChannelSet*> LinkedChannels::Of(ValueId value) {
  std::vector<ChannelSet*> sets;
  for (int64_t channel = firsts_[value]; channel < firsts_[value + 1]; ++channel) {
    sets.push_back(&sets_[links_.Find(channel)]);
  }
  return sets;
}

void LinkedChannels::Pin(ValueId value) {
  for (ChannelSet* set : Of(value)) *set = {.pinned = true, .largest_divisor = 1};
}

bool LinkedChannels::HasPinned(ValueId value) {
  return std::ranges::any_of(Of(value), &ChannelSet::pinned);
}

Array LinkedChannels::Divisors(ValueId value) {
  const std::vector<ChannelSet*> sets = Of(value);
  return Array::NullaryExpr(std::ssize(sets),
                            [&](int64_t i) { return static_cast<float>(sets[i]->divisor); });
}

}  // namespace quantscope::convert
