#include "calibrate/int8/equalize.h"

#include "calibrate/int8/aten.h"
#include "calibrate/int8/grid.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/strands.h"
#include "calibrate/parallel.h"

namespace quantscope::int8 {
namespace {

constexpr double kLeastFill = 1e-3;
// A bridge must remove this share of its value's rounding noise, and this much of the outputs'.
constexpr double kLeastBridgeShare = 0.4;
constexpr double kLeastBridgeSaving = 2e-5;

// The share of the tensor's range that each channel may need, or 0 if it was never seen.
at::Tensor Fills(const Channels& channels, Interval observed, QuantParams params, int64_t samples) {
  at::Tensor fills = at::zeros_like(channels.high);
  if (params.max() > 0) fills = channels.high / params.max();
  if (params.min() < 0) fills = fills.maximum(channels.low / params.min());
  // The samples miss the extremes of the whole data: assume that each channel misses as much.
  const double sampled = at::maximum(channels.high, -channels.low).max().item<double>();
  const double reach = std::max(observed.high, -observed.low) / std::max(sampled, 1e-30);
  // And one that seldom fires can go far beyond what they showed.
  const at::Tensor needed = fills * std::max(reach, 1.0) / channels.steadiness;
  const double trust = samples / (samples + 4.0);
  return at::where(fills > 0, needed.clamp(kLeastFill, 1).pow(trust), at::zeros_like(fills));
}

// A strand that meets a float operator is pinned, unless a Mul beside the conversion undoes its
// scaling. Finds the values where that is worth the extra pass.
std::vector<bool> ChooseBridges(const Graph& graph, const std::vector<at::Tensor>& fills,
                                const std::vector<at::Tensor>& noises) {
  const Uses uses(graph);
  std::vector<bool> bridged(graph.values.size());
  Strands strands(graph, bridged);
  const auto in_float = [&](int node) { return node == kNone || !graph.nodes[node].int8; };
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (!fills[value].defined() || std::ranges::none_of(strands.Of(value), &Strand::pinned))
      continue;
    const bool has_float_form = in_float(uses.producer(value)) || uses.is_output(value) ||
                                std::ranges::any_of(uses.readers(value), in_float);
    const auto before = noises[value].sum().item<double>();
    const auto after = noises[value].dot(fills[value].square()).item<double>();
    bridged[value] =
        has_float_form && before - after > std::max(kLeastBridgeShare * before, kLeastBridgeSaving);
  }
  return bridged;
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
  const at::Tensor input_divisors = strands.Divisors(conv.inputs[0]);
  const at::Tensor peaks =
      RescaledWeight(graph, conv, input_divisors, strands.Divisors(conv.outputs[0])).abs_().amax(1);
  const at::Tensor powers = channels[conv.inputs[0]].mean_square / input_divisors.square();
  const double power = SpreadOverColumns(graph, conv, powers).sum(1).mean().item<double>();
  const auto peak = peaks.accessor<float, 1>();
  const auto sensitivity = channels[conv.outputs[0]].sensitivity.accessor<float, 1>();
  const std::vector<Strand*> rows = strands.Of(conv.outputs[0]);

  const double widest = peaks.max().item<double>();
  if (widest == 0) return;
  double best_limit = widest;
  double least_noise = Interval::kInfinity;
  for (int step = 0; step < 40; ++step) {  // Ten octaves.
    const double limit = widest * std::exp2(-step / 4.0);
    const double weight_noise = power * WeightNoiseVariance(limit / kLargestLevel);
    double noise = 0;
    for (size_t row = 0; row < rows.size(); ++row) {
      const double divisor = rows[row]->divisor * std::max(1.0, peak[row] / limit);
      noise += divisor * divisor * (rows[row]->noise + sensitivity[row] * weight_noise);
      if (divisor > rows[row]->largest_divisor) noise = Interval::kInfinity;
    }
    if (noise < least_noise) std::tie(least_noise, best_limit) = std::pair(noise, limit);
  }
  for (size_t row = 0; row < rows.size(); ++row)
    rows[row]->divisor *= std::max(1.0, peak[row] / best_limit);
}

void Rescale(Graph& graph, std::vector<Channels>& channels, const std::vector<bool>& bridged,
             Strands& strands) {
  std::vector<at::Tensor> divisors;
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    const at::Tensor& by = divisors.emplace_back(strands.Divisors(value));
    if (bridged[value] && by.ne(1).any().item<bool>()) graph.values[value].bridge = by;
    if (const Channels& old = channels[value]; old.defined()) {
      channels[value] = {old.low / by,
                         old.high / by,
                         old.steadiness,
                         old.mean_square / by.square(),
                         old.sensitivity * by.square(),
                         old.divisors * by};
    }
  }
  ParallelFor(graph.nodes.size(), [&](size_t index) {
    Node& node = graph.nodes[index];
    if (!node.weight.defined()) return;
    const auto seen = [&](ValueId value) {
      return bridged[value] && !node.int8 ? at::ones_like(divisors[value]) : divisors[value];
    };
    node.weight = RescaledWeight(graph, node, seen(node.inputs[0]), seen(node.outputs[0]));
    node.bias = node.bias / seen(node.outputs[0]);
  });
}

}  // namespace

void Equalize(Graph& graph, std::vector<Channels>& channels, int64_t samples,
              const RangeSources& sources, std::span<const QuantParams> params) {
  const std::vector<bool> quantized = QuantizedValues(graph, Uses(graph));
  std::vector<at::Tensor> fills(graph.values.size());
  std::vector<at::Tensor> noises(graph.values.size());
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (!quantized[value] || sources.overrides.contains(value)) continue;
    fills[value] = Fills(channels[value], sources.Observed(value), params[value], samples);
    noises[value] = channels[value].sensitivity * RoundingVariance(params[value].scale);
  }

  const std::vector<bool> bridged = ChooseBridges(graph, fills, noises);
  Strands strands(graph, bridged);
  for (const auto& [value, range] : sources.overrides) strands.Pin(value);
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (!fills[value].defined()) continue;
    const float* fill = fills[value].data_ptr<float>();
    const float* noise = noises[value].data_ptr<float>();
    for (Strand* strand : strands.Of(value)) {
      strand->fill = std::max<double>(strand->fill, *fill++);
      strand->noise += *noise++;
    }
  }
  for (Strand& strand : strands.all()) {
    if (!strand.pinned && strand.fill > 0) strand.divisor = strand.fill;
  }
  for (const Node& node : graph.nodes) {
    // A depthwise layer has a scale for each row if it needs one.
    if (node.int8 && node.kind == Kind::kConv && node.window.groups < node.weight.size(0)) {
      LimitRows(graph, node, channels, strands);
    }
  }
  Rescale(graph, channels, bridged, strands);
}

}  // namespace quantscope::int8
