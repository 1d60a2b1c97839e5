#include "calibrate/int8/strands.h"

#include "calibrate/int8/aten.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/traits.h"

namespace quantscope::int8 {
namespace {

std::vector<int64_t> FirstChannels(const Graph& graph) {
  std::vector<int64_t> firsts{0};
  for (const Value& value : graph.values) {
    const bool has_channels = value.is_float && !value.is_constant && value.channel_axis != kNone;
    firsts.push_back(firsts.back() + (has_channels ? value.channels() : 0));
  }
  return firsts;
}

// Whether scaling the channels of the node's inputs scales those of its output alike.
bool Carries(const Graph& graph, const Node& node) {
  if (node.kind != Kind::kOther) return !node.weight.defined();
  return TraitsOf(node.op.type()).homogeneous && TransposableSides(graph, node).any();
}

}  // namespace

Strands::Strands(const Graph& graph, const std::vector<bool>& bridged)
    : firsts_(FirstChannels(graph)), sets_(firsts_.back()), strands_(firsts_.back()) {
  std::vector<ValueId> fixed = graph.inputs;
  fixed.insert(fixed.end(), graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    if (node.weight.defined()) continue;
    std::vector<ValueId> values = node.inputs;
    values.insert(values.end(), node.outputs.begin(), node.outputs.end());
    if (Carries(graph, node) && (node.int8 || std::ranges::none_of(values, [&](ValueId value) {
                                   return bridged[value];
                                 }))) {
      Join(graph, node);
    } else {
      fixed.insert(fixed.end(), values.begin(), values.end());
    }
  }
  for (const ValueId value : fixed) {
    if (!bridged[value]) Pin(value);
  }

  // ReLU6 clips a widened channel early, which is harmless only where the range does the same.
  const std::vector<bool> quantized = QuantizedValues(graph, Uses(graph));
  for (const Node& node : graph.nodes) {
    if (node.clamp == kUnbounded || node.clamp == kRelu) continue;
    if (!quantized[node.outputs[0]]) Pin(node.outputs[0]);
    for (Strand* strand : Of(node.outputs[0])) strand->largest_divisor = 1;
  }
}

void Strands::Join(const Graph& graph, const Node& node) {
  int64_t target = firsts_[node.outputs[0]];
  for (const ValueId input : node.inputs) {
    const int64_t count = firsts_[input + 1] - firsts_[input];
    for (int64_t channel = 0; channel < count; ++channel)
      sets_.Join(firsts_[input] + channel, target + channel);
    if (node.kind == Kind::kConcat && node.axis == graph.output(node).channel_axis) target += count;
  }
}

std::vector<Strand*> Strands::Of(ValueId value) {
  std::vector<Strand*> strands;
  for (int64_t channel = firsts_[value]; channel < firsts_[value + 1]; ++channel) {
    strands.push_back(&strands_[sets_.Find(channel)]);
  }
  return strands;
}

void Strands::Pin(ValueId value) {
  for (Strand* strand : Of(value)) *strand = {.pinned = true, .largest_divisor = 1};
}

at::Tensor Strands::Divisors(ValueId value) {
  std::vector<float> divisors;
  for (const Strand* strand : Of(value)) divisors.push_back(static_cast<float>(strand->divisor));
  return at::tensor(divisors);
}

}  // namespace quantscope::int8
