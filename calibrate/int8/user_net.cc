#include "calibrate/int8/user_net.h"

#include "observers/options.h"
#include "quant/fail.h"

namespace quantscope::int8 {
namespace {

std::string DescribeInt8(const Node& node) {
  if (!node.has_matrix())
    return node.passes_levels() ? "keeps its input's range" : "faster in int8";
  const char* scales = !node.grid.per_group     ? "one scale"
                       : node.kind == Kind::kFC ? "a scale for each row"
                                                : "a scale for each group";
  return fmt::format("{}-bit weights with {}", node.grid.bits, scales);
}

std::vector<LayerSummary> DescribeLayers(const caffe2::NetDef& net, const Graph& graph) {
  std::vector<LayerSummary> layers;
  for (int index = 0; index < net.op_size(); ++index) {
    const auto& op = net.op(index);
    layers.push_back({index, op.type(), op.output().empty() ? "" : op.output(0)});
  }
  for (const auto& [index, why] : graph.removed) layers[index].reason = "removed: " + why;
  for (const Node& node : graph.nodes) {
    for (const int origin : node.origins) {
      const LayerSummary& host = layers[node.origins[0]];
      layers[origin].int8 = node.int8;
      layers[origin].reason = origin != node.origins[0]
                                  ? fmt::format("merged into {} '{}'", host.type, host.output)
                              : node.int8 ? DescribeInt8(node)
                                          : node.reason;
    }
  }
  return layers;
}

}  // namespace

std::vector<bool> MatchLayers(const caffe2::NetDef& net, std::span<const std::string> patterns) {
  std::vector<bool> matched(net.op_size());
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) {
      return !name.empty() && MatchesPattern(pattern, name);
    };
    bool found = false;
    for (int index = 0; index < net.op_size(); ++index) {
      if (matches(net.op(index).name()) || std::ranges::any_of(net.op(index).output(), matches)) {
        matched[index] = found = true;
      }
    }
    if (!found) Fail("float layer '{}' matches no operator's name or output blob", pattern);
  }
  return matched;
}

std::map<ValueId, Interval> ResolveRanges(const Graph& graph, const Int8Options& options) {
  std::map<ValueId, Interval> resolved;
  for (const auto& [blob, range] : options.ranges) {
    const auto [low, high] = range;
    if (!(low < high) || !std::isfinite(high - low)) {
      Fail("the range [{}, {}] for '{}' must be finite, with min below max", low, high, blob);
    }
    bool found = false;
    for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
      if (graph.values[value].is_constant ||
          std::ranges::count(graph.values[value].keys, blob, &TensorKey::blob) == 0)
        continue;
      resolved[value] = {low, high};
      found = true;
    }
    if (!found) Fail("a range is given for '{}', which is no input or result of the net", blob);
  }
  return resolved;
}

void Explain(const caffe2::NetDef& net, const Graph& graph, std::span<const QuantParams> params,
             const Int8Options& options, ConversionSummary& summary) {
  summary.layers = DescribeLayers(net, graph);
  const std::vector<bool> quantized = QuantizedValues(graph, Uses(graph));
  for (size_t value = 0; value < quantized.size(); ++value) {
    if (!quantized[value]) continue;
    for (const TensorKey& key : graph.values[value].keys) summary.params[key] = params[value];
  }
  for (const auto& [blob, range] : options.ranges) {
    const auto found = summary.params.lower_bound({blob, 0});
    if (found != summary.params.end() && found->first.blob == blob) continue;
    summary.warnings.push_back(fmt::format(
        "the range given for '{}' is unused, because that tensor is not held in int8", blob));
  }
}

}  // namespace quantscope::int8
