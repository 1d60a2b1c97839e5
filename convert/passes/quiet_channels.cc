#include "convert/passes/quiet_channels.h"

#include <mutex>

#include "convert/evaluation.h"
#include "convert/graph/channels.h"
#include "convert/parallel.h"

namespace quantscope::convert {
namespace {

// The most extreme of some thousand normal values lies near 3.5 deviations. This takes it beyond 5,
// which covers millions.
constexpr float kExaggeration = 1.5F;

// These work on any values, and give results of the same shape for them.
bool HandsOn(const Node& node) {
  return node.is_elementwise() || node.is_pool() || node.passes_levels() ||
         node.kind == Kind::kSum || node.kind == Kind::kAffine || node.kind == Kind::kIdentity ||
         node.kind == Kind::kReshape || node.kind == Kind::kTranspose ||
         node.kind == Kind::kReduceMean;
}

}  // namespace

void AllowForQuietChannels(const Graph& graph, const Runtime& runtime,
                           std::span<const Batch> batches, Statistics& statistics) {
  std::vector<Array> means(graph.nodes.size());  // Of the layers' results before their clamps.
  for (size_t index = 0; index < means.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.has_matrix() && IsMeasured(statistics, node)) {
      means[index] = ResponseTo(graph, node, statistics[node.inputs[0]].mean) + AsArray(node.bias);
    }
  }
  std::mutex mutex;
  const auto cover = [&](ValueId id, const Tensor& tensor) {
    ValueStatistics& value = statistics[id];
    if (!value.histogram) return;
    const int axis = graph.values[id].channel_axis;
    Array low = Array::Constant(AroundAxis(tensor.dims(), axis).channels, HUGE_VALF);
    Array high = -low;
    CoverChannels(tensor, axis, low, high);
    const std::scoped_lock lock(mutex);
    if (!value.defined()) return;
    // The room that was measured is applied later, and need not come on top of this.
    const Interval observed = value.Observed();
    const Array lowest = (low / (kExaggeration * value.room)).max(observed.low);
    const Array highest = (high / (kExaggeration * value.room)).min(observed.high);
    value.low = (lowest < 0).select(value.low.min(lowest), value.low);
    value.high = (highest > 0).select(value.high.max(highest), value.high);
  };

  ParallelFor(batches.size(), [&](size_t batch) {
    Evaluation usual(graph, runtime, batches[batch]);
    Evaluation unusual(graph, runtime, batches[batch]);
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      std::vector<Tensor> results = Compute(runtime, node, usual.InputsOf(node));
      usual.Store(node, results);
      const bool exaggerates = means[index].size() > 0;
      const bool hands_on = HandsOn(node) && graph.output(node).is_activation();
      if (exaggerates) {
        results[0] = ScaleChannels(results[0], graph.output(node).channel_axis,
                                   Array::Constant(node.rows(), kExaggeration),
                                   (1 - kExaggeration) * means[index]);
      } else if (hands_on) {
        results = Compute(runtime, node, unusual.InputsOf(node));
      }
      unusual.Store(node, std::move(results));
      if (exaggerates || hands_on) cover(node.outputs[0], unusual[node.outputs[0]]);
      usual.Release(node);
      unusual.Release(node);
    }
  });
}

}  // namespace quantscope::convert
