#include "convert/passes/sensitivity.h"

#include <random>
#include <ranges>

#include "convert/graph/channels.h"
#include "convert/passes/gradients.h"

namespace quantscope::convert {
namespace {

constexpr float kProbeNoise = 0.01F;  // Of a tensor's size: about what rounding to int8 adds.

// Masks hold -inf or the least float, which say nothing about the size of the other elements.
double Power(const Tensor& tensor) {
  double power = 0;
  const float* elements = tensor.data<float>();
  const int64_t size = tensor.size();
#pragma omp simd reduction(+ : power)
  for (int64_t i = 0; i < size; ++i) {
    const double element = std::abs(elements[i]) < 1e18F ? elements[i] : 0;
    power += element * element;
  }
  return std::max(power, 1e-30);
}

class BackwardPass {
 public:
  BackwardPass(const Graph& graph, const Runtime& runtime, const Evaluation& evaluation,
               uint64_t seed)
      : graph_(graph),
        runtime_(runtime),
        evaluation_(evaluation),
        random_(seed),
        gradients_(graph.values.size()),
        harms_(graph.values.size()) {}

  void Start(std::span<const OutputPart> parts) {
    for (const OutputPart& part : parts) {
      const ValueId value = graph_.outputs[part.output];
      const Tensor& tensor = evaluation_[value];
      if (part.axis == kNone || tensor.dims()[part.axis] != std::ssize(part.channels)) {
        Blame(value, 1);
        continue;
      }
      const Array mask = Array::NullaryExpr(
          std::ssize(part.channels), [&](int64_t i) { return part.channels[i] ? 1.0F : 0.0F; });
      const double power =
          std::max<double>((SumSquaresByChannel(tensor, part.axis) * mask).sum(), 1e-30);
      Add(value,
          ScaleChannels(Signs(tensor.dims(), 1 / std::sqrt(power)), part.axis, mask, 0 * mask));
    }
    for (const ValueId value : graph_.outputs) {  // Labels matter beside the judged outputs too.
      if (graph_.values[value].judged && !graph_.values[value].is_float) harms_[value] = 1;
    }
  }

  // Undefined where the value has no effect on the outputs.
  const Tensor& gradient(ValueId value) const { return gradients_[value]; }

  void UndoClamp(const Node& node) {
    if (node.clamp == kUnbounded || !gradient(node.outputs[0]).defined()) return;
    const ValueId value = node.outputs[0];
    gradients_[value] = GradientBeforeClamp(gradients_[value], evaluation_[value], node.clamp);
  }

  // Returns the gradients that the node's rule gave its inputs, if there was a need and a rule.
  std::optional<std::vector<Tensor>> Undo(const Node& node) {
    Step step{node, evaluation_.InputsOf(node)};
    double float_harm = 0;
    double other_harm = 0;
    for (const ValueId value : node.outputs) {
      step.outputs.push_back(evaluation_[value]);
      const Tensor& gradient = step.gradients.emplace_back(std::exchange(gradients_[value], {}));
      if (gradient.defined())
        float_harm += Power(gradient) / gradient.size() * Power(evaluation_[value]);
      other_harm += harms_[value];
    }
    if (node.kind == Kind::kShape || float_harm + other_harm == 0) return std::nullopt;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const Value& value = graph_.values[node.inputs[index]];
      step.wanted.push_back(value.is_float && !value.is_constant && step.inputs[index].size() > 0);
      // Indices and conditions have no gradient, so the floats that decide them stand in for them.
      if (!value.is_constant)
        Blame(node.inputs[index], value.is_float ? other_harm : float_harm + other_harm);
    }
    if (float_harm == 0) return std::nullopt;
    auto gradients = GradientsOf(step, runtime_);
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (!step.wanted[index]) continue;
      if (gradients && AsArray((*gradients)[index]).allFinite()) {
        Add(node.inputs[index], (*gradients)[index]);
      } else {
        Blame(node.inputs[index], std::max(float_harm, Probe(step, index)));
      }
    }
    return gradients;
  }

 private:
  Tensor Signs(const Dims& dims, double size) {
    Tensor signs(DataType::kFloat32, dims);
    const auto magnitude = static_cast<float>(size);
    uint64_t bits = 0;
    for (int64_t i = 0, count = signs.size(); i < count; ++i, bits >>= 1) {
      if (i % 64 == 0) bits = random_();
      signs.data<float>()[i] = (bits & 1) != 0 ? magnitude : -magnitude;
    }
    return signs;
  }

  void Add(ValueId value, const Tensor& gradient) {
    Tensor& sum = gradients_[value];
    sum = sum.defined() ? ToTensor(AsArray(sum) + AsArray(gradient), sum.dims()) : gradient;
  }

  // Records that noise as strong as the value itself would do `harm` to the outputs.
  void Blame(ValueId value, double harm) {
    const Tensor& tensor = evaluation_[value];
    if (!graph_.values[value].is_float) {
      harms_[value] = std::max(harms_[value], harm);
    } else if (harm > 0 && tensor.size() > 0) {
      Add(value, Signs(tensor.dims(), std::sqrt(harm / Power(tensor))));
    }
  }

  // The harm that one input shows when the node is run again with noise on it.
  double Probe(const Step& step, size_t index) {
    std::vector<Tensor> inputs = step.inputs;
    const Tensor& input = step.inputs[index];
    const Tensor noise = Signs(input.dims(), kProbeNoise * std::sqrt(Power(input) / input.size()));
    inputs[index] = ToTensor(AsArray(input) + AsArray(noise), input.dims());
    std::vector<Tensor> outputs;
    try {
      outputs = Compute(runtime_, step.node, inputs);
    } catch (const InputsRejected&) {
      return 0;
    }
    double harm = 0;
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (!step.gradients[i].defined() || outputs[i].dims() != step.outputs[i].dims()) continue;
      harm += Power(
          ToTensor((AsArray(outputs[i]) - AsArray(step.outputs[i])) * AsArray(step.gradients[i])));
    }
    return harm / (kProbeNoise * kProbeNoise);
  }

  const Graph& graph_;
  const Runtime& runtime_;
  const Evaluation& evaluation_;
  std::mt19937_64 random_;
  std::vector<Tensor> gradients_;
  std::vector<double> harms_;  // In place of a gradient, for the values that are not float.
};

}  // namespace

std::vector<Sensitivity> MeasureSensitivity(const Graph& graph, const Runtime& runtime,
                                            const Evaluation& evaluation,
                                            std::span<const OutputPart> parts,
                                            const std::vector<bool>& wanted, uint64_t seed) {
  BackwardPass pass(graph, runtime, evaluation, seed);
  pass.Start(parts);
  std::vector<Sensitivity> sensitivities(graph.values.size());
  const auto by_channel = [&](ValueId value, const Tensor& gradient) {
    const Tensor rounded(DataType::kFloat32, gradient.dims());
    std::ranges::transform(evaluation[value].floats(), gradient.floats(), rounded.data<float>(),
                           [](float element, float slope) { return element != 0 ? slope : 0; });
    return SumSquaresByChannel(rounded, graph.values[value].channel_axis);
  };
  const auto record = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      if (wanted[value] && pass.gradient(value).defined())
        sensitivities[value].own = by_channel(value, pass.gradient(value));
    }
  };
  for (const Node& node : graph.nodes | std::views::reverse) {
    pass.UndoClamp(node);
    record(node.outputs);
    const auto gradients = pass.Undo(node);
    if (node.has_matrix() && gradients && gradients->front().defined()) {
      sensitivities[node.outputs[0]].through = by_channel(node.inputs[0], gradients->front());
    }
  }
  record(graph.inputs);
  return sensitivities;
}

}  // namespace quantscope::convert
