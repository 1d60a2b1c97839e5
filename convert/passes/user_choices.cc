#include "convert/passes/user_choices.h"

#include <fnmatch.h>

#include <cmath>

#include "quant/fail.h"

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

std::vector<LayerSummary> DescribeLayers(const Graph& graph) {
  std::vector<LayerSummary> layers;
  layers.reserve(graph.operators.size());
  for (const Operator& op : graph.operators) {
    layers.push_back({.op_index = static_cast<int>(layers.size()),
                      .type = op.type,
                      .output = op.outputs.empty() ? "" : op.outputs[0],
                      .reason = "removed: " + op.why_removed});
  }
  for (const Node& node : graph.nodes) {
    for (const int origin : node.origins) {
      const LayerSummary& host = layers[node.origins[0]];
      LayerSummary& layer = layers[origin];
      layer.int8 = node.int8();
      layer.int8_weights = &layer == &host && node.precision == Precision::kInt8Weights;
      layer.reason = &layer == &host ? WhyItsPrecision(node)
                                     : fmt::format("merged into {} '{}'", host.type, host.output);
    }
  }
  return layers;
}

}  // namespace

std::vector<bool> MatchOperators(const Graph& graph, std::span<const std::string> patterns) {
  std::vector<bool> matched(graph.operators.size());
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) {
      return !name.empty() && (name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0);
    };
    bool found = false;
    for (size_t index = 0; index < matched.size(); ++index) {
      const Operator& op = graph.operators[index];
      if (matches(op.name) || std::ranges::any_of(op.outputs, matches))
        matched[index] = found = true;
    }
    if (!found) Fail("float layer '{}' matches no operator's name or output", pattern);
  }
  return matched;
}

bool IsExcluded(const Node& node, const std::vector<bool>& matched) {
  return std::ranges::any_of(node.origins, [&](int origin) { return matched[origin]; });
}

void ApplyGivenRanges(Graph& graph, const Int8Options& options) {
  for (const auto& [name, range] : options.ranges) {
    const auto [low, high] = range;
    if (!(low < high) || !std::isfinite(high - low)) {
      Fail("the range [{}, {}] for '{}' must be finite, with min below max", low, high, name);
    }
    bool found = false;
    for (Value& value : graph.values) {
      if (value.is_constant || std::ranges::count(value.keys, name, &TensorKey::blob) == 0)
        continue;
      value.given_range = {low, high};
      found = true;
    }
    if (!found) Fail("a range is given for '{}', which is no input or result of the net", name);
  }
}

void Explain(const Graph& graph, const Int8Options& options, ConversionSummary& summary) {
  summary.layers = DescribeLayers(graph);
  const std::vector<bool> quantized = QuantizedValues(graph, Uses(graph));
  for (size_t value = 0; value < quantized.size(); ++value) {
    if (!quantized[value]) continue;
    for (const TensorKey& key : graph.values[value].keys)
      summary.params[key] = graph.values[value].params;
  }
  for (const auto& [name, range] : options.ranges) {
    const auto found = summary.params.lower_bound({name, 0});
    if (found != summary.params.end() && found->first.blob == name) continue;
    summary.warnings.push_back(fmt::format(
        "the range given for '{}' is unused, because that tensor is not held in int8", name));
  }
}

}  // namespace quantscope::convert
