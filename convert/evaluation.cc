#include "convert/evaluation.h"

#include "convert/graph/channels.h"
#include "convert/graph/convolution.h"

namespace quantscope::convert {
namespace {

Tensor NormalizeLastAxis(const Node& node, const Tensor& input) {
  Tensor result = input.Clone();
  auto matrix = AsMatrix(result, node.rows());
  for (auto row : matrix.rowwise()) {
    auto elements = row.transpose().array();
    elements -= elements.mean();
    const float deviation = std::sqrt(elements.square().mean() + node.epsilon);
    elements = elements / deviation * AsArray(node.weight) + AsArray(node.bias);
  }
  return result;
}

void Describe(const Tensor& tensor, Value& value) {
  value.dims = tensor.dims();
  value.is_float = tensor.defined() && tensor.is_float();
}

}  // namespace

std::vector<Tensor> Compute(const Runtime& runtime, const Node& node,
                            std::span<const Tensor> inputs) {
  switch (node.kind) {
    case Kind::kConv:
    case Kind::kFC:
      return {ApplyMatrix(node, inputs[0])};
    case Kind::kAffine:
      return {ScaleChannels(inputs[0], node.axis == kLastAxis ? inputs[0].rank() - 1 : node.axis,
                            AsArray(node.weight), AsArray(node.bias))};
    case Kind::kLayerNorm:
      return {NormalizeLastAxis(node, inputs[0])};
    case Kind::kClamp:
    case Kind::kIdentity:
      return {inputs[0]};
    default:
      return runtime.Run(node, inputs);
  }
}

Tensor Clamped(const Tensor& tensor, Interval bounds) {
  const auto low = static_cast<float>(bounds.low);
  const auto high = static_cast<float>(bounds.high);
  return ToTensor(AsArray(tensor).max(low).min(high), tensor.dims());
}

Evaluation::Evaluation(const Graph& graph, const Runtime& runtime, const Batch& batch)
    : graph_(graph),
      runtime_(runtime),
      tensors_(graph.values.size()),
      reads_left_(graph.values.size()) {
  for (const ValueId value : graph.inputs) tensors_[value] = batch.at(graph.values[value].name);
  for (const ValueId value : graph.outputs) ++reads_left_[value];
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.inputs) ++reads_left_[value];
  }
}

const Tensor& Evaluation::operator[](ValueId value) const {
  return tensors_[value].defined() ? tensors_[value] : graph_.values[value].contents;
}

std::vector<Tensor> Evaluation::InputsOf(const Node& node) const {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId value : node.inputs) inputs.push_back((*this)[value]);
  return inputs;
}

void Evaluation::Store(const Node& node, std::vector<Tensor> results) {
  if (node.clamp != kUnbounded) results[0] = Clamped(results[0], node.clamp);
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    tensors_[node.outputs[index]] = std::move(results[index]);
  }
}

void Evaluation::Release(const Node& node) {
  for (const ValueId value : node.inputs) {
    if (--reads_left_[value] == 0) tensors_[value] = {};
  }
}

std::vector<Tensor> Evaluation::Outputs() const { return InputsOf({.inputs = graph_.outputs}); }

void RecordShapes(Graph& graph, const Runtime& runtime, const Batch& typical) {
  graph.samples = SampleCount(typical);
  for (Value& value : graph.values) Describe(value.contents, value);
  Evaluation(graph, runtime, typical).RunAll([&](ValueId value, const Tensor& tensor) {
    Describe(tensor, graph.values[value]);
  });
}

void FoldConstants(Graph& graph, const Runtime& runtime) {
  const Uses uses(graph);
  std::erase_if(graph.nodes, [&](const Node& node) {
    if (!node.pure || graph.TouchesFrozen(node) ||
        std::ranges::any_of(node.inputs,
                            [&](ValueId id) { return !graph.values[id].is_constant; }) ||
        std::ranges::any_of(node.outputs, [&](ValueId id) { return uses.is_output(id); })) {
      return false;
    }
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId value : node.inputs) inputs.push_back(graph.values[value].contents);
    std::vector<Tensor> results = Compute(runtime, node, inputs);
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      Value& value = graph.values[node.outputs[index]];
      value.is_constant = true;
      value.contents = std::move(results[index]);
    }
    graph.operators[node.origins[0]].why_removed = "constant, computed once";
    graph.constant_nodes.push_back(node);
    return true;
  });
}

}  // namespace quantscope::convert
