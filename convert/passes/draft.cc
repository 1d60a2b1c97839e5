#include "convert/passes/draft.h"

#include "convert/parallel.h"
#include "convert/passes/equalize.h"
#include "convert/passes/noise.h"
#include "convert/passes/rescale_edges.h"
#include "convert/passes/user_choices.h"
#include "convert/passes/weight_grids.h"

namespace quantscope::convert {
namespace {

std::vector<double> NoiseByValue(const Draft& draft) {
  const std::vector<bool> quantized = QuantizedValues(draft.graph, Uses(draft.graph));
  std::vector<double> noises(quantized.size());
  ParallelFor(noises.size(), [&](size_t id) {
    const Value& value = draft.graph.values[id];
    // A range that the user set is not second-guessed.
    if (quantized[id] && !value.given_range)
      noises[id] = ValueNoise(draft.statistics[id], value.params);
  });
  return noises;
}

// The int8 layers that read a rounded copy of a float value, if only such layers do. Its other
// readers, such as a residual connection, still get it exact.
std::vector<int> LayersThatRound(const Draft& draft, const Uses& uses, ValueId value) {
  const int producer = uses.producer(value);
  if (producer != kNone &&
      (draft.graph.nodes[producer].has_matrix() || draft.graph.nodes[producer].int8()))
    return {};
  std::vector<int> layers;
  for (const int reader : uses.readers(value)) {
    const Node& node = draft.graph.nodes[reader];
    if (!node.int8()) continue;
    if (draft.statistics[node.outputs[0]].through.size() != draft.graph.values[value].channels())
      return {};
    layers.push_back(reader);
  }
  return layers;
}

void CountOnlyRoundedReads(Draft& draft) {
  const Uses uses(draft.graph);
  for (ValueId value = 0; value < std::ssize(draft.graph.values); ++value) {
    const std::vector<int> layers = LayersThatRound(draft, uses, value);
    if (layers.empty() || layers.size() == uses.count(value)) continue;
    Array& sensitivity = draft.statistics[value].sensitivity.setZero();
    for (const int layer : layers)
      sensitivity += draft.statistics[draft.graph.nodes[layer].outputs[0]].through;
  }
}

// Such layers can each be left in float, so each is charged its own part of the value's noise.
void ShareAmongLayers(const Draft& draft, NoiseEstimate& estimate) {
  const Uses uses(draft.graph);
  const auto part = [&](int layer) {
    return draft.statistics[draft.graph.nodes[layer].outputs[0]].through.sum();
  };
  for (ValueId value = 0; value < std::ssize(draft.graph.values); ++value) {
    const std::vector<int> layers = LayersThatRound(draft, uses, value);
    double total = 0;
    for (const int layer : layers) total += part(layer);
    if (total == 0) continue;
    for (const int layer : layers)
      estimate.nodes[layer] += estimate.values[value] * part(layer) / total;
    estimate.values[value] = 0;
  }
}

}  // namespace

void MarkCandidates(Graph& graph, const Target& target, const std::vector<bool>& excluded) {
  const std::vector<NodeOptions> options = target.OptionsFor(graph);
  for (size_t index = 0; index < options.size(); ++index) {
    Node& node = graph.nodes[index];
    node.precision = Precision::kInt8;
    node.result = options[index].result;
    node.transposed = options[index].obstacle.empty() && options[index].int8_is_transposed;
    if (graph.TouchesFrozen(node)) {
      node.KeepFloat("its tensors are used by name in a subnet or across runs");
    } else if (!options[index].obstacle.empty()) {
      node.KeepFloat(options[index].obstacle);
    } else if (node.has_bias() &&
               !(AsArray(node.weight).allFinite() && AsArray(node.bias).allFinite())) {
      node.KeepFloat("its weights are not finite");
    }
    if (IsExcluded(node, excluded)) node.KeepFloat("excluded by the user");
  }
}

void DropUnfitCandidates(Graph& graph, const Statistics& statistics) {
  for (Node& node : graph.nodes) {
    if (node.int8() && !IsMeasured(statistics, node))
      node.KeepFloat("its tensors are not finite, or vary in width");
  }
  SeparateUnlikeRanges(graph, statistics);
}

void ChooseGrids(Draft& draft, const Target& target, const RangeMethod& method, DataSize data) {
  Graph& graph = draft.graph;
  CountOnlyRoundedReads(draft);
  ChooseRanges(graph, draft.statistics, target, method);
  RescaleEdges(graph, draft.statistics, data);
  ChooseRanges(graph, draft.statistics, target, method);
  Equalize(graph, draft.statistics, target, data);
  ParallelFor(graph.nodes.size(), [&](size_t index) {
    Node& node = graph.nodes[index];
    if (node.has_levels()) node.grid = ChooseGrid(graph, node, draft.statistics, target);
  });
}

NoiseEstimate EstimateNoise(const Draft& candidates, const Target& target,
                            const RangeMethod& method, DataSize data) {
  const auto values = std::ssize(candidates.graph.values);
  Draft trial = candidates;
  ChooseGrids(trial, target, method, data);
  NoiseEstimate estimate{NoiseByValue(trial), std::vector<bool>(values)};
  for (const Node& node : trial.graph.nodes) {
    const bool inserted = node.kind == Kind::kAffine && node.origins.empty();
    if (!inserted) {
      estimate.nodes.push_back(node.grid.noise);
      continue;
    }
    const auto [original, twin] = std::minmax(node.inputs[0], node.outputs[0]);
    estimate.values[original] = estimate.values[twin];
    estimate.rescaled[original] = true;
  }
  estimate.values.resize(values);
  ShareAmongLayers(candidates, estimate);
  return estimate;
}

std::vector<double> NoiseByNode(const Draft& draft) {
  std::vector<double> by_value = NoiseByValue(draft);
  const Uses uses(draft.graph);
  std::vector<double> by_node;
  for (const Node& node : draft.graph.nodes) {
    double& noise = by_node.emplace_back(node.has_levels() ? node.grid.noise : 0);
    if (!node.int8()) continue;
    for (const ValueId value : node.inputs) noise += std::exchange(by_value[value], 0);
    if (!WritesInt8(draft.graph, uses, node)) continue;
    const double own = std::exchange(by_value[node.outputs[0]], 0);
    if (!node.passes_levels()) noise += own;
  }
  return by_node;
}

}  // namespace quantscope::convert
