#include "calibrate/int8/fit.h"

#include <deque>

#include "caffe2/core/tensor_int8.h"
#include "calibrate/int8/aten.h"
#include "calibrate/int8/grid.h"
#include "calibrate/int8/init_net.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/patches.h"
#include "calibrate/int8/rounding.h"
#include "calibrate/parallel.h"

namespace quantscope::int8 {
namespace {

// One group's patches as real numbers, with the columns in the order of the weight matrix.
at::Tensor Dequantize(const at::Tensor& patches, int64_t group, std::span<const int64_t> columns,
                      const QuantParams& params) {
  const auto levels = patches.accessor<uint8_t, 3>();
  at::Tensor inputs = at::empty({levels.size(0), levels.size(2)});
  float* row = inputs.data_ptr<float>();
  for (int64_t sample = 0; sample < levels.size(0); ++sample, row += columns.size()) {
    const uint8_t* level = levels[sample][group].data();
    for (const int64_t column : columns) {
      row[column] = params.scale * static_cast<float>(*level++ - params.zero_point);
    }
  }
  return inputs;
}

// The engine would give a group of zeros a scale of 0.1, too coarse for its bias.
void AvoidEmptyGroups(Node& node) {
  const int64_t groups = node.kind == Kind::kFC ? node.weight.size(0) : node.window.groups;
  const int64_t size = node.levels.numel() / groups;
  for (int64_t group = 0; group < groups; ++group) {
    const std::span levels(node.levels.data_ptr<int16_t>() + group * size, size);
    if (std::ranges::any_of(levels, std::identity())) continue;
    levels[0] = node.grid.rows[group * size / node.weight.size(1)].high > 0 ? 1 : -1;
  }
}

void FitLayer(const Graph& graph, Node& node, const at::Tensor& patches, const at::Tensor& targets,
              const QuantParams& input) {
  const std::vector<int64_t> columns = ArrangedColumns(graph, node);
  const std::vector<int64_t> partners =
      node.grid.limit_pairs ? Partners(graph, node) : std::vector<int64_t>();
  const int64_t rows = node.weight.size(0) / node.window.groups;
  std::vector<at::Tensor> levels(node.window.groups);
  std::vector<at::Tensor> biases(node.window.groups);
  ParallelFor(levels.size(), [&](size_t group) {
    const int64_t first = group * rows;
    const RoundedLayer rounded =
        RoundWeights({.inputs = Dequantize(patches, group, columns, input),
                      .targets = targets.narrow(1, first, rows),
                      .weight = node.weight.narrow(0, first, rows),
                      .bias = node.bias.narrow(0, first, rows),
                      .grid = std::span(node.grid.rows).subspan(first, rows),
                      .partners = partners});
    levels[group] = rounded.levels;
    biases[group] = rounded.bias;
  });
  node.levels = at::cat(levels);
  node.bias = at::cat(biases);
  if (node.grid.per_group) AvoidEmptyGroups(node);
}

void Pack(const Graph& graph, const Node& node, const Stage& stage,
          std::span<const QuantParams> params, caffe2::Workspace& weights) {
  for (const auto& op : PackWeights(graph, node, stage.op, params)) RunOperator(op, weights);
}

}  // namespace

void FitWeights(Graph& graph, Profile& profile, std::span<const QuantParams> params,
                std::span<const Batch> batches, caffe2::Workspace& weights) {
  const Program program = Lower(graph, params);
  LoadConstants(program, weights);
  std::deque<Lane> lanes;
  for (const Batch& batch : batches) lanes.emplace_back(weights, program, batch);

  auto unfitted = std::ranges::count_if(graph.nodes, &Node::has_levels);
  for (size_t index = 0; unfitted > 0; ++index) {
    Node& node = graph.nodes[index];
    const Stage& stage = program.stages[index];
    const Targets targets = std::move(profile.targets[index]);
    ParallelFor(lanes.size(), [&](size_t batch) { lanes[batch].Run(stage.before); });
    if (node.has_levels()) {
      const QuantParams& input = params[node.inputs[0]];
      std::vector<at::Tensor> patches(lanes.size());
      ParallelFor(lanes.size(), [&](size_t batch) {
        const caffe2::Tensor& levels =
            lanes[batch].blob(stage.op.input(0))->Get<caffe2::int8::Int8TensorCPU>().t;
        const auto positions =
            SamplePositions(CountPositions(node, levels), targets.quota, index, batch);
        patches[batch] = GatherPatches(node, levels, input.zero_point, positions);
      });
      const at::Tensor& divisors = profile.channels[node.outputs[0]].divisors;
      FitLayer(graph, node, at::cat(patches), at::cat(targets.rows).div_(divisors), input);
      Pack(graph, node, stage, params, weights);
      --unfitted;
    }
    ParallelFor(lanes.size(), [&](size_t batch) {
      lanes[batch].Run(stage.op);
      lanes[batch].Run(stage.after);
      lanes[batch].Release(stage);
    });
  }
}

std::vector<Outputs> RunFitted(const Graph& graph, std::span<const QuantParams> params,
                               std::span<const Batch> batches, caffe2::Workspace& weights) {
  const Program program = Lower(graph, params);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    // Only these hold their input's scale in their packed weights.
    if (node.int8 && node.kind == Kind::kFC && node.grid.per_group) {
      Pack(graph, node, program.stages[index], params, weights);
    }
  }
  return RunGraph(graph, program, weights, batches);
}

}  // namespace quantscope::int8
