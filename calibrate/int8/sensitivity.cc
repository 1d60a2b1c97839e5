#include "calibrate/int8/sensitivity.h"

#include <ATen/CPUGeneratorImpl.h>

#include "caffe2/core/operator_gradient.h"
#include "calibrate/int8/aten.h"
#include "calibrate/int8/layout.h"
#include "calibrate/parallel.h"

namespace quantscope::int8 {
namespace {

double MeanSquare(const at::Tensor& tensor) {
  return std::max(tensor.square().mean().item<double>(), 1e-30);
}

// Gradients by blob, carried backwards through Caffe2's own gradient operators.
class BackwardPass {
 public:
  BackwardPass(const Graph& graph, Lane& lane, uint64_t seed)
      : graph_(graph), lane_(lane), random_(at::detail::createCPUGenerator(seed)) {
    for (const ValueId id : graph.outputs) {
      if (graph.values[id].judged) AddRandom(graph.values[id].name, 1);
    }
  }

  // Undefined where the blob has no effect on the outputs.
  at::Tensor Gradient(const std::string& blob) const {
    const auto found = gradients_.find(blob);
    return found == gradients_.end() ? at::Tensor() : found->second;
  }

  // A gradient under which noise as strong as the blob itself would do `harm`.
  void AddRandom(const std::string& blob, double harm) {
    const at::Tensor tensor = lane_.Floats(blob);
    if (!tensor.defined() || tensor.numel() == 0) return;
    const at::Tensor signs = at::empty_like(tensor).bernoulli_(0.5, random_) * 2 - 1;
    Add(blob, signs * std::sqrt(harm / (MeanSquare(tensor) * tensor.numel())));
  }

  // `sources` are the inputs that need a gradient.
  void Undo(const caffe2::OperatorDef& op, const std::set<std::string>& sources, bool opaque) {
    std::vector<at::Tensor> incoming;
    for (const auto& blob : op.output()) {
      incoming.push_back(Gradient(blob));
      gradients_.erase(blob);
    }
    if (sources.empty() || std::ranges::none_of(incoming, &at::Tensor::defined)) return;
    if (!opaque && Differentiate(op, sources, incoming)) return;
    // Without a gradient, assume that the operator passes on its inputs' signal-to-noise ratio.
    double harm = 0;
    for (int i = 0; i < op.output_size(); ++i) {
      const at::Tensor result = lane_.Floats(op.output(i));
      if (!incoming[i].defined() || !result.defined()) continue;
      harm += MeanSquare(incoming[i]) * MeanSquare(result) * result.numel();
    }
    for (const auto& blob : sources) AddRandom(blob, harm);
  }

 private:
  void Add(const std::string& blob, const at::Tensor& gradient) {
    at::Tensor& sum = gradients_[blob];
    sum = sum.defined() && sum.sizes() == gradient.sizes() ? sum + gradient : gradient;
  }

  bool Differentiate(const caffe2::OperatorDef& op, const std::set<std::string>& sources,
                     const std::vector<at::Tensor>& incoming) {
    if (!caffe2::GradientRegistry()->Has(op.type())) return false;
    std::vector<caffe2::GradientWrapper> names(incoming.size());
    for (size_t i = 0; i < incoming.size(); ++i) {
      if (!incoming[i].defined()) continue;
      names[i].dense_ = graph_.Derive("gradient", std::to_string(i));
      caffe2::BlobSetTensor(lane_.workspace().CreateLocalBlob(names[i].dense_),
                            caffe2::Tensor(incoming[i]));
    }
    caffe2::GradientOpsMeta backward;
    try {
      backward = caffe2::GetGradientForOp(op, names);
      lane_.Run(backward.ops_);
    } catch (const std::exception&) {
      return false;
    }
    for (int i = 0; i < op.input_size(); ++i) {
      if (!sources.contains(op.input(i))) continue;
      const std::string& name = backward.g_input_[i].dense_;
      const at::Tensor gradient = name.empty() ? at::Tensor() : lane_.Floats(name);
      if (gradient.defined()) Add(op.input(i), gradient.clone());
    }
    for (const auto& step : backward.ops_) {
      for (const auto& blob : step.output()) lane_.workspace().RemoveBlob(blob);
    }
    return true;
  }

  const Graph& graph_;
  Lane& lane_;
  at::Generator random_;
  std::map<std::string, at::Tensor> gradients_;
};

// By value; undefined where there is nothing to add.
std::vector<at::Tensor> MeasureBatch(const Graph& graph, const Program& program, Lane& lane,
                                     const std::vector<Channels>& channels, uint64_t seed) {
  for (const Stage& stage : program.stages) lane.Run(stage);
  BackwardPass pass(graph, lane, seed);
  std::vector<at::Tensor> sensitivities(graph.values.size());
  const auto record = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) {
      const Value& value = graph.values[id];
      const at::Tensor gradient = pass.Gradient(value.name);
      if (!channels[id].defined() || !gradient.defined()) continue;
      const at::Tensor tensor = lane.Floats(value.name);
      // Zeros are quantized exactly.
      const at::Tensor squares = (gradient.view_as(tensor) * tensor.sign()).square_();
      sensitivities[id] =
          AroundChannels(squares, value.channel_axis).sum(2).sum(0).nan_to_num(0, 0, 0);
    }
  };
  // An output such as a label has no gradient, so the floats that decide it stand in for it.
  std::vector<bool> matters(graph.values.size());
  for (const ValueId id : graph.outputs) matters[id] = true;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const Stage& stage = program.stages[index];
    for (const auto& clamp : stage.after) pass.Undo(clamp, {clamp.input(0)}, /*opaque=*/false);
    record(node.outputs);
    std::set<std::string> sources;
    for (const ValueId id : node.inputs) {
      const Value& value = graph.values[id];
      if (value.is_float && !value.is_constant) sources.insert(value.name);
    }
    pass.Undo(stage.op, sources, graph.TouchesFrozen(node));
    if (std::ranges::any_of(
            node.outputs, [&](ValueId id) { return matters[id] && !graph.values[id].is_float; })) {
      for (const ValueId id : node.inputs) matters[id] = true;
      for (const std::string& blob : sources) pass.AddRandom(blob, 1);
    }
  }
  record(graph.inputs);
  return sensitivities;
}

}  // namespace

void MeasureSensitivity(const Graph& graph, const Program& program,
                        const caffe2::Workspace& weights, std::span<const Batch> batches,
                        std::vector<Channels>& channels) {
  // A backward pass costs three forward ones.
  constexpr size_t kBatchesPerPass = 12;
  const size_t count =
      std::min(batches.size(), std::max<size_t>(batches.size() / kBatchesPerPass, 2));
  std::vector<std::vector<at::Tensor>> measured(count);
  ParallelFor(count, [&](size_t index) {
    Lane lane(weights, program, batches[index * batches.size() / count]);
    measured[index] = MeasureBatch(graph, program, lane, channels, index);
  });
  for (size_t value = 0; value < channels.size(); ++value) {
    if (!channels[value].defined()) continue;
    at::Tensor& sensitivity = channels[value].sensitivity;
    for (const auto& batch : measured) {
      if (batch[value].defined()) sensitivity += batch[value] / static_cast<double>(count);
    }
  }
}

}  // namespace quantscope::int8
