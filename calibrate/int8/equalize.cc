#include "calibrate/int8/equalize.h"

#include <ATen/ATen.h>

#include "calibrate/int8/disjoint_sets.h"
#include "calibrate/int8/grid.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/parallel.h"
#include "calibrate/int8/traits.h"

namespace quantscope::int8 {
namespace {

constexpr double kLeastFill = 1.0 / 256;

// The channels of all values, in sets that must be divided by the same number.
class Strands {
 public:
  struct Strand {
    double fill = 0;  // The largest share of its tensor's range that a member takes.
    double divisor = 1;
    double largest_divisor = Interval::kInfinity;
    bool pinned = false;
    double noise = 0;  // From rounding its members, at divisor 1.
  };

  explicit Strands(const Graph& graph) : firsts_(FirstChannels(graph)), sets_(firsts_.back()) {
    strands_.resize(firsts_.back());
    for (const Node& node : graph.nodes) {
      if (!Carries(graph, node)) continue;
      int64_t offset = 0;
      for (const ValueId input : node.inputs) {
        if (graph.values[input].is_constant) continue;
        for (int64_t channel = 0; channel < size(input); ++channel) {
          sets_.Join(firsts_[input] + channel, firsts_[node.outputs[0]] + offset + channel);
        }
        if (node.axis == graph.output(node).channel_axis) offset += size(input);
      }
    }
  }

  // Whether scaling the channels of the node's inputs scales those of its output alike.
  static bool Carries(const Graph& graph, const Node& node) {
    if (node.kind != Kind::kOther) return !node.weight.defined();
    return TraitsOf(node.op.type()).homogeneous && TransposableSides(graph, node).any();
  }

  int64_t size(ValueId value) const { return firsts_[value + 1] - firsts_[value]; }
  Strand& Of(ValueId value, int64_t channel) {
    return strands_[sets_.Find(firsts_[value] + channel)];
  }
  std::span<Strand> all() { return strands_; }

  template <typename Visit>
  void ForEach(ValueId value, Visit visit) {
    for (int64_t channel = 0; channel < size(value); ++channel) visit(Of(value, channel), channel);
  }

  at::Tensor Divisors(ValueId value) {
    std::vector<float> divisors;
    ForEach(value, [&](Strand& strand, int64_t) { divisors.push_back(strand.divisor); });
    return at::tensor(divisors);
  }

 private:
  static std::vector<int64_t> FirstChannels(const Graph& graph) {
    std::vector<int64_t> firsts{0};
    for (const Value& value : graph.values) {
      const bool has_channels = value.is_float && !value.is_constant && value.channel_axis != kNone;
      firsts.push_back(firsts.back() + (has_channels ? value.channels() : 0));
    }
    return firsts;
  }

  std::vector<int64_t> firsts_;
  DisjointSets sets_;
  std::vector<Strand> strands_;
};
using Strand = Strands::Strand;

void Pin(const Graph& graph, const RangeSources& sources, const std::vector<bool>& quantized,
         Strands& strands) {
  const auto pin = [&](ValueId value) {
    strands.ForEach(value, [](Strand& strand, int64_t) { strand.pinned = true; });
  };
  std::ranges::for_each(graph.inputs, pin);
  std::ranges::for_each(graph.outputs, pin);
  for (const auto& [value, range] : sources.overrides) pin(value);
  for (const Node& node : graph.nodes) {
    if (!node.weight.defined() && !Strands::Carries(graph, node)) {
      std::ranges::for_each(node.inputs, pin);
      std::ranges::for_each(node.outputs, pin);
    } else if (node.clamp != kUnbounded && node.clamp != kRelu) {
      // ReLU6 clips a widened channel early, which is harmless only where the range does the same.
      if (!quantized[node.outputs[0]]) pin(node.outputs[0]);
      strands.ForEach(node.outputs[0], [](Strand& strand, int64_t) { strand.largest_divisor = 1; });
    }
  }
}

void MeasureFill(ValueId value, const Channels& channels, Interval observed, QuantParams params,
                 Strands& strands) {
  // The samples miss the extremes of the whole data. Assume that each channel misses as much.
  const double sampled = at::maximum(channels.high, -channels.low).max().item<double>();
  const double reach =
      std::max(1.0, std::max(observed.high, -observed.low) / std::max(sampled, 1e-30));
  const auto lows = channels.low.accessor<float, 1>();
  const auto highs = channels.high.accessor<float, 1>();
  const auto sensitivities = channels.sensitivity.accessor<float, 1>();
  strands.ForEach(value, [&](Strand& strand, int64_t channel) {
    if (params.max() > 0)
      strand.fill = std::max(strand.fill, reach * highs[channel] / params.max());
    if (params.min() < 0) strand.fill = std::max(strand.fill, reach * lows[channel] / params.min());
    strand.noise += sensitivities[channel] * RoundingVariance(params.scale);
  });
}

at::Tensor RescaledWeight(const Graph& graph, const Node& node, const at::Tensor& input_divisors,
                          const at::Tensor& output_divisors) {
  if (!node.has_matrix()) return node.weight * input_divisors / output_divisors;
  const at::Tensor columns = SpreadOverColumns(graph, node, input_divisors).unsqueeze(1);
  const at::Tensor grouped = node.weight.view({columns.size(0), -1, columns.size(2)});
  return (grouped * columns).view_as(node.weight).div_(output_divisors.unsqueeze(1));
}

// Widening a channel also widens its row of weights, and the widest row sets the step for all.
// Narrows again the rows beyond the limit that gives the least noise from both roundings.
void LimitRows(const Graph& graph, const Node& conv, const std::vector<Channels>& channels,
               Strands& strands) {
  const ValueId output = conv.outputs[0];
  const at::Tensor input_divisors = strands.Divisors(conv.inputs[0]);
  const at::Tensor peaks =
      RescaledWeight(graph, conv, input_divisors, strands.Divisors(output)).abs_().amax(1);
  const at::Tensor powers = channels[conv.inputs[0]].mean_square / input_divisors.square();
  const double power = SpreadOverColumns(graph, conv, powers).sum(1).mean().item<double>();
  const auto peak = peaks.accessor<float, 1>();
  const auto sensitivities = channels[output].sensitivity.accessor<float, 1>();

  const double widest = peaks.max().item<double>();
  double best_limit = widest;
  double least_noise = Interval::kInfinity;
  for (int step = 0; step < 40; ++step) {
    const double limit = widest * std::exp2(-step / 4.0);
    const double weight_noise = power * WeightNoiseVariance(limit / kLargestLevel);
    double noise = 0;
    strands.ForEach(output, [&](Strand& strand, int64_t row) {
      const double divisor = strand.divisor * std::max(1.0, peak[row] / limit);
      noise += divisor > strand.largest_divisor
                   ? Interval::kInfinity
                   : divisor * divisor * (strand.noise + sensitivities[row] * weight_noise);
    });
    if (noise < least_noise) std::tie(least_noise, best_limit) = std::pair(noise, limit);
  }
  strands.ForEach(output, [&](Strand& strand, int64_t row) {
    if (peak[row] > best_limit) strand.divisor *= peak[row] / best_limit;
  });
}

}  // namespace

void Equalize(Graph& graph, std::vector<Channels>& channels, int64_t samples,
              const RangeSources& sources, std::span<const QuantParams> params) {
  const std::vector<bool> quantized = QuantizedValues(graph, Uses(graph));
  Strands strands(graph);
  Pin(graph, sources, quantized, strands);
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (quantized[value])
      MeasureFill(value, channels[value], sources.Observed(value), params[value], strands);
  }
  // Stopping short of the whole range leaves the most room to the channels that are known least.
  const double strength = 0.8 * samples / (samples + 4.0);
  for (Strand& strand : strands.all()) {
    if (strand.pinned) strand.largest_divisor = 1;
    if (!strand.pinned && strand.fill > 0)
      strand.divisor = std::pow(std::clamp(strand.fill, kLeastFill, 1.0), strength);
  }
  for (const Node& node : graph.nodes) {
    if (node.int8 && node.kind == Kind::kConv && node.window.groups < node.weight.size(0)) {
      LimitRows(graph, node, channels, strands);
    }
  }

  std::vector<at::Tensor> divisors;
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    const at::Tensor& by = divisors.emplace_back(strands.Divisors(value));
    if (const Channels& old = channels[value]; old.defined()) {
      channels[value] = {old.low / by, old.high / by, old.mean_square / by.square(),
                         old.sensitivity * by.square(), old.divisors * by};
    }
  }
  ParallelFor(graph.nodes.size(), [&](size_t index) {
    Node& node = graph.nodes[index];
    if (!node.weight.defined()) return;
    node.weight = RescaledWeight(graph, node, divisors[node.inputs[0]], divisors[node.outputs[0]]);
    node.bias = node.bias / divisors[node.outputs[0]];
  });
}

}  // namespace quantscope::int8
