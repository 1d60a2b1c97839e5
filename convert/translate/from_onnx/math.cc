#include <algorithm>
#include <limits>
#include <set>

#include "convert/translate/from_onnx/rules.h"

namespace quantscope::convert::translate::from_onnx {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// An operator that Caffe2 has too, with each attribute that it takes and ONNX's default for it.
Rule Same(Types types, const std::string& type,
          const std::map<std::string, float>& attributes = {}) {
  const auto translate = [=](Step& step) {
    Arguments arguments;
    for (const auto& [name, fallback] : attributes) {
      arguments.emplace_back(name.c_str(), step.Float(name, fallback));
    }
    step.Finish(type, step.inputs(), arguments);
  };
  return {types, translate, /*takes_empty=*/true};
}

std::string AddClamp(Step& step, const std::string& blob, float low, float high) {
  if (low == 0 && high == kInfinity) return step.Add("Relu", {blob});
  return step.Add("Clip", {blob}, {{"min", std::min(low, high)}, {"max", high}});
}

void Clip(Step& step) {
  const auto bound = [&](int input, const char* role, float fallback) {
    if (!step.has(input)) return fallback;
    const Tensor& value = step.Constant(input, role);
    if (value.size() != 1) Refuse("{} that is not one number", role);
    return static_cast<float>(value.At(0));
  };
  const float low = bound(1, "min", -kInfinity);
  step.FinishWith(AddClamp(step, step.in(), low, bound(2, "max", kInfinity)));
}

// Caffe2's Max and Min read every input as if it had the shape of the first.
void Extremum(Step& step) {
  const std::string& type = step.node().op_type();
  const int count = step.node().input_size();
  for (int input = 0; count == 2 && input < 2; ++input) {
    const Tensor& bound = step.facts(input).constant;
    const Facts& other = step.facts(1 - input);
    const int rank = other.dims ? static_cast<int>(other.dims->size()) : 0;
    if (!bound.is_float() || bound.size() != 1 || bound.rank() > rank) continue;
    const float value = bound.floats()[0];
    return step.FinishWith(type == "Max" ? AddClamp(step, step.in(1 - input), value, kInfinity)
                                         : AddClamp(step, step.in(1 - input), -kInfinity, value));
  }
  const std::optional<Dims>& first = step.facts().dims;
  bool same_shapes = first && !std::ranges::contains(*first, -1);
  std::string result = step.in();
  for (int input = 1; input < count; ++input) {
    std::string next = step.in(input);
    same_shapes &= step.facts(input).dims == first;
    if (!same_shapes) {
      result = step.Add("Expand", {result, step.Add("Shape", {next})});
      next = step.Add("Expand", {next, step.Add("Shape", {result})});
    }
    result = step.Add(type, {result, next});
  }
  step.FinishWith(result);
}

// Caffe2's Sum does not broadcast, and its Add does.
void Sum(Step& step) {
  std::string total = step.in();
  for (int input = 1; input < step.node().input_size(); ++input) {
    total = step.Add("Add", {total, step.in(input)});
  }
  step.FinishWith(total);
}

// ONNX lines the slopes up with the last axes, and Caffe2 with the channels.
void PRelu(Step& step) {
  const Tensor& slopes = step.facts(1).constant;
  if (slopes.defined() && step.facts().dims && step.rank() >= 2) {
    const int channel_axis = slopes.rank() - step.rank() + 1;
    if (slopes.size() == 1 || (channel_axis >= 0 && slopes.dims()[channel_axis] == slopes.size())) {
      return step.Finish("PRelu", {step.in(), step.Fill(slopes.Reshaped({slopes.size()}))});
    }
  }
  const std::string below = step.Add("Mul", {AddClamp(step, step.in(), -kInfinity, 0), step.in(1)});
  step.Finish("Add", {step.Add("Relu", {step.in()}), below});
}

void HardSwish(Step& step) {
  const Arguments line{{"alpha", 1.0F / 6}, {"beta", 0.5F}};
  step.Finish("Mul", {step.in(), step.Add("HardSigmoid", {step.in()}, line)});
}

void Gelu(Step& step) {
  const bool by_tanh = onnx::GetString(step.node(), "approximate") == "tanh";
  step.Finish("Gelu", {step.in()}, {{"fast_gelu", by_tanh}});
}

// As max(x, 0) + log(1 + exp(-|x|)), because Caffe2's own overflows from 89 on.
void Softplus(Step& step) {
  std::string tail = step.in();
  for (const char* type : {"Abs", "Negative", "Exp", "Log1p"}) tail = step.Add(type, {tail});
  step.Finish("Add", {step.Add("Relu", {step.in()}), tail});
}

// Caffe2's spans all axes from its own on, so the axis is first swapped with the last.
void Softmax(Step& step) {
  const int64_t axis = step.Int("axis", -1);
  if (axis == -1 || step.FromFront(axis) == step.rank() - 1) {
    return step.Finish("Softmax", {step.in()}, {{"axis", -1}});
  }
  const Dims swap = Swapping(step.rank(), step.FromFront(axis), step.rank() - 1);
  const std::string swapped = step.Add("Transpose", {step.in()}, {{"axes", swap}});
  step.Finish("Transpose", {step.Add("Softmax", {swapped}, {{"axis", -1}})}, {{"axes", swap}});
}

// The logarithm of a Softmax would be -inf wherever the probability underflows.
void LogSoftmax(Step& step) {
  const Arguments along{{"axes", Dims{step.Axis(step.Int("axis", -1))}}};
  const std::string shifted =
      step.Add("Sub", {step.in(), step.Add("ReduceMax", {step.in()}, along)});
  const std::string total = step.Add("ReduceSum", {step.Add("Exp", {shifted})}, along);
  step.Finish("Sub", {shifted, step.Add("Log", {total})});
}

void Reduce(Step& step) {
  std::set<int64_t> axes;
  for (const int64_t axis : onnx::GetInts(step.node(), "axes", step.ConstantInts(1, "axes"))) {
    axes.insert(step.Axis(axis));
  }
  if (axes.empty() && step.Int("noop_with_empty_axes", 0) != 0) return step.FinishWith(step.in());
  const bool keep = step.Int("keepdims", 1) != 0;
  const std::string& type = step.node().op_type();
  if (type == "ReduceMean" && axes == std::set<int64_t>{2, 3} && step.facts().dims &&
      step.rank() == 4) {
    // A pool can run in int8.
    const std::string pooled = AddGlobalPool(step, "AveragePool");
    return step.FinishWith(keep ? pooled : step.Add("Flatten", {pooled}));
  }
  step.Finish(type, {step.in()}, {{"axes", Dims(axes.begin(), axes.end())}, {"keepdims", keep}});
}

void Cast(Step& step) {
  const DataType type = onnx::FromOnnxType(static_cast<int>(step.Int("to", 0)));
  if (step.facts().type == DataType::kFloat16) Refuse("type float16");
  step.Finish("Cast", {step.in()}, {CastTo(type)});
}

}  // namespace

Rules MathRules() {
  using enum Types;
  Rules rules{
      {"Cast", {kAny, Cast}},
      {"Clip", {kFloat, Clip}},
      {"Elu", Same(kFloat, "Elu", {{"alpha", 1}})},
      {"Gelu", {kFloat, Gelu}},
      {"HardSigmoid", Same(kFloat, "HardSigmoid", {{"alpha", 0.2F}, {"beta", 0.5F}})},
      {"HardSwish", {kFloat, HardSwish}},
      {"LeakyRelu", Same(kFloat, "LeakyRelu", {{"alpha", 0.01F}})},
      {"LogSoftmax", {kFloat, LogSoftmax}},
      {"Max", {kFloat, Extremum}},
      {"Min", {kFloat, Extremum}},
      {"Neg", Same(kNumbers, "Negative")},
      {"PRelu", {kFloat, PRelu}},
      {"ReduceMax", {kNumbers, Reduce}},
      {"ReduceMean", {kFloat, Reduce}},
      {"ReduceMin", {kNumbers, Reduce}},
      {"ReduceSum", {kNumbers, Reduce, /*takes_empty=*/true}},
      {"Softmax", {kFloat, Softmax}},
      {"Softplus", {kFloat, Softplus}},
      {"Sqrt", Same(kReal, "Sqrt")},
      {"Sum", {kNumbers, Sum}},
  };
  for (const char* type : {"Add", "Div", "Mul", "Sub"}) rules[type] = Same(kNumbers, type);
  for (const char* type : {"Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Reciprocal", "Relu",
                           "Sigmoid", "Sin", "Softsign", "Tanh"}) {
    rules[type] = Same(kFloat, type);
  }
  return rules;
}

}  // namespace quantscope::convert::translate::from_onnx
