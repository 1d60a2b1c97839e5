#include "convert/passes/explain.h"

#include <fmt/ranges.h>

#include <numeric>

namespace quantscope::convert {
namespace {

std::string WhyItsPrecision(const Node& node) {
  if (!node.int8()) return node.reason;
  if (!node.has_matrix())
    return node.passes_levels() ? "keeps its input's range" : "faster in int8";
  const WeightRule& rule = node.grid.rule;
  return fmt::format("{}-bit weights with {}", rule.bits,
                     rule.scales == WeightRule::Scales::kPerLayer   ? "one scale"
                     : rule.scales == WeightRule::Scales::kPerGroup ? "a scale for each group"
                                                                    : "a scale for each row");
}

// One that the passes do not understand counts too.
bool IsConvOrFC(const Graph& graph, const Node& node) {
  const std::string_view type = graph.TypeOf(node);
  return node.has_matrix() || type.starts_with("Conv") || type.starts_with("FC") || type == "Gemm";
}

std::vector<double> Shares(std::vector<double> amounts) {
  const double total = std::accumulate(amounts.begin(), amounts.end(), 0.0);
  for (double& amount : amounts) amount = total > 0 ? amount / total : 0;
  return amounts;
}

std::vector<double> TimesByNode(const Graph& graph, const Target& target) {
  std::vector<double> times;
  for (const NodeOptions& options : target.OptionsFor(graph)) {
    const Node& node = graph.nodes[times.size()];
    times.push_back(node.int8()       ? options.int8_time
                    : node.transposed ? options.transposed_time
                                      : options.float_time);
  }
  return times;
}

std::vector<LayerSummary> DescribeLayers(const Attempt& attempt, const Target& target,
                                         double seconds) {
  const Graph& graph = attempt.graph;
  std::vector<LayerSummary> layers;
  layers.reserve(graph.operators.size());
  for (const Operator& op : graph.operators) {
    layers.push_back({.op_index = static_cast<int>(layers.size()),
                      .type = op.type,
                      .output = op.outputs.empty() ? "" : op.outputs[0],
                      .reason = "removed: " + op.why_removed,
                      .name = op.name});
  }
  const std::vector<double> noises = Shares(attempt.expected_noise);
  const std::vector<double> times = Shares(TimesByNode(graph, target));
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.origins.empty()) continue;
    LayerSummary& host = layers[node.origins[0]];
    for (const int origin : node.origins) {
      layers[origin].int8 = node.int8();
      layers[origin].reason = fmt::format("merged into {} '{}'", host.type, host.output);
    }
    host.reason = WhyItsPrecision(node);
    host.int8_weights = node.precision == Precision::kInt8Weights;
    host.is_conv_or_fc = IsConvOrFC(graph, node);
    host.noise_share += noises[index];
    host.seconds += times[index] * seconds;
  }
  return layers;
}

std::string WhyFewAreInt8(const ConversionSummary& summary) {
  std::map<std::string, int> reasons;
  int in_float = 0;
  int all = 0;
  for (const LayerSummary& layer : summary.layers) {
    all += layer.is_conv_or_fc;
    if (!layer.is_conv_or_fc || layer.int8) continue;
    ++in_float;
    ++reasons[layer.reason];
  }
  const bool any_int8 = std::ranges::any_of(summary.layers, &LayerSummary::int8);
  if (all == 0 && !any_int8)
    return "the net has no Conv or FC layer, so the new net computes in float";
  if (2 * in_float <= all) return "";

  std::vector<std::pair<std::string, int>> ranked(reasons.begin(), reasons.end());
  std::ranges::stable_sort(ranked, std::greater(), &decltype(ranked)::value_type::second);
  std::vector<std::string> clauses;
  for (const auto& [reason, count] : ranked) {
    const std::string advice = reason == kTooSlowWithoutVnni ? ", which vnni_only overrides"
                               : reason == kTooNoisy         ? ", which a lower min_sqnr allows"
                               : reason == kTooSlow
                                   ? fmt::format(" in batches of {}", summary.batch_size)
                                   : "";
    clauses.push_back(fmt::format("{}{} ({})", reason, advice, count));
  }
  return fmt::format("{}: {}",
                     any_int8 ? fmt::format("{} of {} Conv and FC layers stay float", in_float, all)
                              : "the new net computes in float",
                     fmt::join(clauses, "; "));
}

QuantParams Envelope(const QuantParams& params, const ValueStatistics& value) {
  if (value.unit.size() == 0) return params;
  const double low = (value.origin + value.unit * params.min()).minCoeff();
  const double high = (value.origin + value.unit * params.max()).maxCoeff();
  const bool is_unchanged = (value.origin == 0).all() && value.unit.maxCoeff() == 1;
  return is_unchanged ? params : ParamsForRange(low, high);
}

std::vector<DeployedTensor> DescribeTensors(const Attempt& attempt) {
  const Graph& graph = attempt.graph;
  const std::vector<bool> quantized = QuantizedValues(graph, Uses(graph));
  std::vector<DeployedTensor> tensors;
  for (size_t id = 0; id < quantized.size(); ++id) {
    if (!quantized[id]) continue;
    const Value& value = graph.values[id];
    const LevelCounts levels = Quantized(attempt.before_rounding[id], value.params);
    for (const TensorKey& key : value.keys) {
      tensors.push_back({key, graph.Derive(value.name, ""), value.params,
                         Envelope(value.params, attempt.statistics[id]), levels});
    }
  }
  return tensors;
}

// The estimates are bent to pass through the one point that was measured.
std::vector<CurvePoint> DescribeCurve(const SearchResult& result,
                                      const ConversionSummary& summary) {
  constexpr double kLeastStepDecibels = 0.75;  // The estimates are no finer.
  if (!summary.sqnr_db || result.curve.size() < 2) return {};
  const Placement& chosen = result.best.placement;
  const double speedup = summary.float_seconds / summary.int8_seconds;
  const auto log_speedup = [&](const Placement& p) {
    return std::log(result.curve.back().time / p.time);
  };
  const double surprise = std::log(speedup) - log_speedup(chosen);
  const double noise_factor = chosen.noise > 0 ? ToNoise(*summary.sqnr_db) / chosen.noise : 1;

  std::vector<CurvePoint> points{{speedup, *summary.sqnr_db, /*chosen=*/true}};
  for (const Placement& other : result.curve) {
    if (other.noise == 0 || other.noise == chosen.noise) continue;
    const double nearness = other.time <= chosen.time || chosen.noise == 0
                                ? 1
                                : log_speedup(other) / log_speedup(chosen);
    const double sqnr_db = ToDecibels(noise_factor * other.noise);
    const auto is_close = [&](const CurvePoint& point) {
      return std::abs(point.sqnr_db - sqnr_db) < kLeastStepDecibels;
    };
    if (std::ranges::any_of(points, is_close)) continue;
    points.push_back({std::exp(log_speedup(other) + nearness * surprise), sqnr_db});
  }
  std::ranges::sort(points, {}, &CurvePoint::sqnr_db);
  return points;
}

}  // namespace

void Explain(const SearchResult& result, const Target& target, const Int8Options& options,
             ConversionSummary& summary) {
  summary.layers = DescribeLayers(result.best, target, summary.int8_seconds);
  summary.tensors = DescribeTensors(result.best);
  summary.params = ByKey(summary.tensors, &DeployedTensor::params);
  summary.curve = DescribeCurve(result, summary);
  if (std::string why = WhyFewAreInt8(summary); !why.empty()) {
    summary.warnings.insert(summary.warnings.begin(), std::move(why));
  }
  for (const auto& [name, range] : options.ranges) {
    const auto found = summary.params.lower_bound({name, 0});
    if (found != summary.params.end() && found->first.blob == name) continue;
    summary.warnings.push_back(fmt::format(
        "the range given for '{}' is unused, because that tensor is not held in int8", name));
  }
}

}  // namespace quantscope::convert
