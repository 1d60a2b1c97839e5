#include "calibrate/int8/profile.h"

#include <mutex>
#include <random>

#include "calibrate/int8/aten.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/samples.h"
#include "calibrate/int8/sensitivity.h"
#include "calibrate/parallel.h"

namespace quantscope::int8 {
namespace {

constexpr double kLeastRows = 6144;
constexpr double kRowsPerColumn = 6;
constexpr double kPatchValues = 16e6;   // For one layer.
constexpr double kTargetValues = 48e6;  // For the whole net.

// Enough rows to fit each layer's columns, within the memory allowed.
std::vector<Targets> PlanTargets(const Graph& graph, size_t batches, int64_t samples) {
  std::vector<double> wanted(graph.nodes.size());
  double values = 1;
  for (size_t index = 0; index < wanted.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!node.has_levels()) continue;
    const double rows = node.weight.size(0);
    const double columns = node.weight.size(1);
    wanted[index] = std::min({std::max(kLeastRows, kRowsPerColumn * columns),
                              kPatchValues / (columns * node.window.groups),
                              graph.output(node).size() / rows * samples / graph.samples});
    values += wanted[index] * rows;
  }
  const double share = std::min(1.0, kTargetValues / values);
  std::vector<Targets> targets(wanted.size());
  for (size_t index = 0; index < wanted.size(); ++index) {
    targets[index].quota = static_cast<int64_t>(std::ceil(share * wanted[index] / batches));
    if (targets[index].quota > 0) targets[index].rows.resize(batches);
  }
  return targets;
}

at::Tensor TakeRows(const at::Tensor& result, int64_t quota, size_t node, size_t batch) {
  const int64_t after = result.size(2);
  const at::Tensor positions =
      at::tensor(SamplePositions(result.size(0) * after, quota, node, batch));
  return result.transpose(1, 2).index({positions.div(after, "trunc"), positions % after});
}

// [3, channels]: each channel's least value, greatest value and mean square, in one read.
at::Tensor Summarize(const at::Tensor& tensor) {
  const int64_t channels = tensor.size(1);
  const int64_t run = tensor.size(2);
  const at::Tensor summary = at::zeros({3, channels});
  float* lows = summary.data_ptr<float>();
  float* highs = lows + channels;
  float* squares = highs + channels;
  const float* values = tensor.data_ptr<float>();
  for (int64_t before = 0; before < tensor.size(0); ++before) {
    for (int64_t channel = 0; channel < channels; ++channel, values += run) {
      float low = lows[channel];
      float high = highs[channel];
      float square = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : square)
      for (int64_t i = 0; i < run; ++i) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
        square += values[i] * values[i];
      }
      lows[channel] = low;
      highs[channel] = high;
      squares[channel] += square / static_cast<float>(tensor.size(0) * run);
    }
  }
  return summary;
}

Channels Combine(std::vector<at::Tensor> summaries, const Value& value) {
  std::erase_if(summaries, [](const at::Tensor& summary) { return !summary.defined(); });
  const auto fits = [&](const at::Tensor& summary) { return summary.size(1) == value.channels(); };
  if (summaries.empty() || !std::ranges::all_of(summaries, fits)) return {};
  const at::Tensor all = at::stack(summaries, 1);
  if (!all.isfinite().all().item<bool>()) return {};
  const at::Tensor peaks = at::maximum(-all[0], all[1]);
  return {.low = all[0].amin(0),
          .high = all[1].amax(0),
          .steadiness = peaks.mean(0) / peaks.amax(0).clamp_min(1e-30),
          .mean_square = all[2].mean(0),
          .sensitivity = at::zeros(value.channels()),
          .divisors = at::ones(value.channels())};
}

}  // namespace

std::vector<int64_t> SamplePositions(int64_t count, int64_t quota, size_t node, size_t batch) {
  // One from each of equal stretches, at random so as not to fall in step with the image's width.
  std::mt19937 random(node * 65537 + batch);
  std::vector<int64_t> positions(std::min(count, quota));
  for (int64_t i = 0, n = std::ssize(positions); i < n; ++i) {
    const int64_t first = i * count / n;
    positions[i] = first + static_cast<int64_t>(random()) % ((i + 1) * count / n - first);
  }
  return positions;
}

Profile MeasureProfile(const Graph& graph, const caffe2::Workspace& weights,
                       std::span<const Batch> batches, const std::set<ValueId>& unobserved) {
  const Program program = Lower(InFloat(graph));
  caffe2::Workspace shared(&weights);
  LoadConstants(program, shared);

  Profile profile{.samples = TotalSamples(batches)};
  profile.targets = PlanTargets(graph, batches.size(), profile.samples);
  std::vector<std::vector<at::Tensor>> summaries(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!node.int8) continue;
    for (const ValueId value : node.inputs) summaries[value].resize(batches.size());
    summaries[node.outputs[0]].resize(batches.size());
  }

  std::mutex histogram_mutex;
  ParallelFor(batches.size(), [&](size_t batch) {
    Lane lane(shared, program, batches[batch]);
    const auto fetch = [&](ValueId id) {
      return AroundChannels(lane.Floats(graph.values[id].name), graph.values[id].channel_axis);
    };
    const auto observe = [&](const std::vector<ValueId>& values) {
      for (const ValueId value : values) {
        if (summaries[value].empty()) continue;
        const at::Tensor tensor = fetch(value);
        if (tensor.numel() > 0) summaries[value][batch] = Summarize(tensor);
        if (!unobserved.contains(value)) continue;
        const std::scoped_lock lock(histogram_mutex);
        profile.histograms[value].Add(
            {tensor.data_ptr<float>(), static_cast<size_t>(tensor.numel())});
      }
    };
    observe(graph.inputs);
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Stage& stage = program.stages[index];
      lane.Run(stage.op);
      if (Targets& targets = profile.targets[index]; targets.quota > 0) {
        targets.rows[batch] =
            TakeRows(fetch(graph.nodes[index].outputs[0]), targets.quota, index, batch);
      }
      lane.Run(stage.after);
      observe(graph.nodes[index].outputs);
      lane.Release(stage);
    }
  });

  for (size_t value = 0; value < summaries.size(); ++value) {
    profile.channels.push_back(Combine(std::move(summaries[value]), graph.values[value]));
  }
  MeasureSensitivity(graph, program, shared, batches, profile.channels);
  return profile;
}

}  // namespace quantscope::int8
