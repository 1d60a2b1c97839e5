#include "calibrate/int8/plan.h"

#include "calibrate/int8/aten.h"
#include "calibrate/int8/engine.h"
#include "calibrate/int8/equalize.h"
#include "calibrate/int8/grid.h"
#include "calibrate/int8/import.h"
#include "calibrate/int8/placement.h"
#include "calibrate/int8/simplify.h"
#include "calibrate/parallel.h"

namespace quantscope::int8 {
namespace {

// One NaN in the data leaves a MaxPool as -FLT_MAX, and spreads from there. A range whose square
// is no float comes from such a fault, and the samples, which are cleaned, know better.
bool IsUsable(const Histogram& histogram) {
  constexpr double kLargest = 1e18;
  return histogram.count() > 0 && std::max(-histogram.min(), histogram.max()) < kLargest;
}

// The noise from rounding and clipping one value.
double ValueNoise(const Histogram& histogram, const Channels& channels, const QuantParams& params) {
  const double non_zero = histogram.count() - histogram.zero_count();
  const double measured = MeasureDistortion(histogram, params).mean_squared_error *
                          histogram.count() / std::max(non_zero, 1.0);
  // A channel far below one step is lost, but no more than lost.
  const at::Tensor peaks = at::maximum(channels.high, -channels.low);
  return channels.sensitivity.dot(peaks.square().clamp_max(measured)).item<double>();
}

}  // namespace

void Normalize(Graph& graph, caffe2::Workspace& weights, const Batch& sample) {
  RemoveIdentities(graph);
  HoistConstants(graph, weights);
  RemoveDeadNodes(graph);
  ProbeShapes(graph, weights, sample);
  Recognize(graph);
  AbsorbFlattens(graph);
  RemoveDeadNodes(graph);
  FoldAffines(graph);
  FuseClamps(graph);
}

void MarkCandidates(Graph& graph, const std::vector<bool>& excluded) {
  for (Node& node : graph.nodes) {
    node.int8 = true;
    if (const auto obstacle = Obstacle(graph, node)) {
      node.KeepFloat(*obstacle);
    } else if (std::ranges::any_of(node.origins, [&](int origin) { return excluded[origin]; })) {
      node.KeepFloat("excluded by the user");
    }
  }
}

Profile Study(Graph& graph, const caffe2::Workspace& weights, std::span<const Batch> batches,
              const Dump& dump, RangeSources& sources) {
  std::map<TensorKey, const Histogram*> observed;
  for (const TensorRecord& record : dump.tensors) {
    if (IsUsable(record.histogram)) observed[record.key] = &record.histogram;
  }
  std::set<ValueId> unobserved;
  sources.histograms.assign(graph.values.size(), nullptr);
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    for (const TensorKey& key : graph.values[value].keys) {
      if (!sources.histograms[value] && observed.contains(key))
        sources.histograms[value] = observed[key];
    }
    if (!sources.histograms[value]) unobserved.insert(value);
  }

  Profile profile = MeasureProfile(graph, weights, batches, unobserved);
  for (const auto& [value, histogram] : profile.histograms) sources.histograms[value] = &histogram;
  const auto profiled = [&](ValueId value) { return profile.channels[value].defined(); };
  for (Node& node : graph.nodes) {
    if (node.int8 && !(profiled(node.outputs[0]) && std::ranges::all_of(node.inputs, profiled))) {
      node.KeepFloat("its tensors are not finite, or vary in width");
    }
  }
  SeparateUnlikeRanges(graph, sources);
  TransposeForInt8(graph);
  return profile;
}

// Estimates the noise on a copy in which every candidate is int8.
void ChoosePlacement(Graph& graph, const Profile& profile, const RangeSources& sources,
                     const ChooseOptions& method, bool vnni_only) {
  Graph trial = graph;
  Profile equalized{.samples = profile.samples, .channels = profile.channels};
  const std::vector<QuantParams> params = Prepare(trial, equalized, sources, method, vnni_only);
  const std::vector<bool> quantized = QuantizedValues(trial, Uses(trial));

  NoiseEstimate noise{.values = std::vector<double>(graph.values.size())};
  for (const Node& node : trial.nodes) noise.weights.push_back(node.grid.noise);
  ParallelFor(graph.values.size(), [&](size_t value) {
    // A range that the user set is not second-guessed.
    if (!quantized[value] || sources.overrides.contains(value)) return;
    noise.values[value] =
        ValueNoise(*sources.histograms[value], equalized.channels[value], params[value]);
  });
  Place(graph, noise);
}

std::vector<QuantParams> Prepare(Graph& graph, Profile& profile, const RangeSources& sources,
                                 const ChooseOptions& method, bool vnni_only) {
  std::vector<QuantParams> params = ChooseParams(graph, sources, method);
  Equalize(graph, profile.channels, profile.samples, sources, params);
  ParallelFor(graph.nodes.size(), [&](size_t index) {
    Node& node = graph.nodes[index];
    if (!node.has_levels()) return;
    node.grid = ChooseGrid(graph, node, profile.channels, params[node.inputs[0]], vnni_only);
  });
  return params;
}

}  // namespace quantscope::int8
