#include <numbers>
#include <set>

#include "convert/translate/to_onnx/rules.h"

namespace quantscope::convert::translate::to_onnx {
namespace {

using Formula = std::string (*)(Step& step, const std::string& x);

// A function of each element, which works in whichever layout its input is in.
template <typename Function>
Rule Unary(const Function& function) {
  return [function](Step& step) {
    const Layout layout = step.EasiestLayout();
    step.Finish(function(step, step.in(0, layout)), layout);
  };
}

// One that ONNX has too, with each argument that it takes and Caffe2's default for it.
Rule Renamed(const std::string& type, const std::map<std::string, float>& arguments = {}) {
  return Unary([=](Step& step, const std::string& x) {
    Attributes attributes;
    for (const auto& [name, fallback] : arguments) {
      attributes.emplace_back(name.c_str(), step.Float(name, fallback));
    }
    return step.Add(type, {x}, attributes);
  });
}

std::string WithNumber(Step& step, const std::string& type, const std::string& x, double number) {
  return step.Add(type, {x, step.Number(number)});
}

std::string Clip(Step& step, const std::string& x) {
  Tensors inputs{x, step.Has("min") ? step.Number(step.Float("min", 0)) : ""};
  if (step.Has("max")) inputs.push_back(step.Number(step.Float("max", 0)));
  return step.Add("Clip", inputs);
}

// Both forms are written as ONNX Runtime expects them, so that it runs each as one kernel.
std::string Gelu(Step& step, const std::string& x) {
  std::string curve;
  if (step.Int("fast_gelu", 0) != 0) {
    const std::string cubic = WithNumber(step, "Mul", WithNumber(step, "Pow", x, 3), 0.044715);
    const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    curve = step.Add("Tanh", {WithNumber(step, "Mul", step.Add("Add", {x, cubic}), slope)});
  } else {
    curve = step.Add("Erf", {WithNumber(step, "Div", x, std::numbers::sqrt2)});
  }
  const std::string gate = WithNumber(step, "Add", curve, 1);
  return step.Add("Mul", {WithNumber(step, "Mul", x, 0.5), gate});
}

std::string Selu(Step& step, const std::string& x) {
  return step.Add(
      "Selu", {x},
      {{"alpha", step.Float("alpha", 1.6732632F)}, {"gamma", step.Float("scale", 1.0507010F)}});
}

std::map<std::string, Formula> Formulas() {
  using X = const std::string&;
  return {
      {"Cast", [](Step& s, X x) { return s.Cast(x, s.input().type, s.output().type); }},
      {"Clip", Clip},
      {"Cube", [](Step& s, X x) { return s.Add("Mul", {s.Add("Mul", {x, x}), x}); }},
      {"Gelu", Gelu},
      {"Log1p", [](Step& s, X x) { return s.Add("Log", {WithNumber(s, "Add", x, 1)}); }},
      {"Mish",
       [](Step& s, X x) { return s.Add("Mul", {x, s.Add("Tanh", {s.Add("Softplus", {x})})}); }},
      {"ReluN",
       [](Step& s, X x) { return s.Add("Clip", {x, s.Number(0), s.Number(s.Float("n", 6))}); }},
      {"Rsqrt", [](Step& s, X x) { return s.Add("Reciprocal", {s.Add("Sqrt", {x})}); }},
      {"Scale", [](Step& s, X x) { return WithNumber(s, "Mul", x, s.Float("scale", 1)); }},
      {"Selu", Selu},
      {"Sqr", [](Step& s, X x) { return s.Add("Mul", {x, x}); }},
      {"Swish", [](Step& s, X x) { return s.Add("Mul", {x, s.Add("Sigmoid", {x})}); }},
  };
}

// The axis of the result at which an input's first axis lies. Under legacy broadcasting the second
// input can lie anywhere, and otherwise the last axes line up.
int FirstAxis(const Step& step, int input) {
  if (input == 1 && step.Int("broadcast", 0) != 0) {
    if (step.Int("axis", -1) != -1) return step.Axis("axis", -1);
    const std::string letter = step.String("axis_str", "");
    if (!letter.empty()) return static_cast<int>(step.String("order", "NCHW").find(letter));
  }
  return step.output().rank() - step.rank(input);
}

// An input in a shape that ONNX broadcasts as Caffe2 does.
std::string Operand(Step& step, int input, Layout layout) {
  const Value& value = step.input(input);
  const int rank = step.output().rank();
  const int first = FirstAxis(step, input);
  const int missing = rank - first - value.rank();
  const bool is_number = Product(value.dims) == 1;
  if (first < 0 || missing < 0) {
    if (!is_number) Refuse("a second input that overhangs the first");
    return step.AsColumn(input, 0);
  }
  if (value.constant.defined() && value.rank() < rank && !is_number &&
      (missing > 0 || layout != Layout::kOwn)) {
    Dims dims(rank, 1);
    std::ranges::copy(value.dims, dims.begin() + first);
    const Tensor full = value.constant.Reshaped(dims);
    return step.Constant(layout == Layout::kOwn ? full : full.WithAxisMoved(rank - 1, 1));
  }
  if (missing == 0 || value.constant.defined()) return step.in(input, layout);
  return step.Add("Unsqueeze", {step.in(input), step.List(Range(-missing, 0))});
}

// Combines all inputs two at a time.
std::string Combine(Step& step, const std::string& type, Layout layout) {
  std::string result = Operand(step, 0, layout);
  for (int input = 1; input < step.inputs(); ++input) {
    result = step.Add(type, {result, Operand(step, input, layout)});
  }
  return result;
}

Rule Binary(const std::string& type, Formula then = nullptr) {
  return [=](Step& step) {
    const Layout layout = step.EasiestLayout();
    const std::string result = Combine(step, type, layout);
    step.Finish(then ? then(step, result) : result, layout);
  };
}

std::string Negate(Step& step, const std::string& x) { return step.Add("Not", {x}); }

std::string Average(Step& step, const std::string& sum) {
  return WithNumber(step, "Div", sum, step.inputs());
}

std::string RaiseToExponent(Step& step, const std::string& x) {
  return step.inputs() == 1 ? WithNumber(step, "Pow", x, step.Float("exponent", 0)) : x;
}

void Where(Step& step) {
  Tensors inputs = step.AllInputs(Layout::kOwn);
  if (step.Int("broadcast_on_rows", 0) != 0 && step.rank(1) > 1) {
    inputs[0] = step.Add("Unsqueeze", {inputs[0], step.List(Range(1, step.rank(1)))});
  }
  step.Finish(step.Add("Where", inputs));
}

void FinishReduction(Step& step, const std::string& type, const Dims& axes, bool keep) {
  if (axes.empty()) return step.Finish(step.in());
  step.Finish(type == "ReduceSum"
                  ? step.Add(type, {step.in(), step.List(axes)}, {{"keepdims", keep}})
                  : step.Add(type, {step.in()}, {{"axes", axes}, {"keepdims", keep}}));
}

void Reduce(Step& step) {
  std::set<int64_t> axes;
  for (const int64_t axis : step.Ints("axes")) axes.insert(axis < 0 ? axis + step.rank() : axis);
  FinishReduction(step, step.type(),
                  axes.empty() ? Range(0, step.rank()) : Dims(axes.begin(), axes.end()),
                  step.Int("keepdims", 1) != 0);
}

Rule ReduceEnd(const std::string& type, bool front) {
  return [=](Step& step) {
    if (step.inputs() > 1) Refuse("lengths");
    const int64_t count = step.Int("num_reduce_dim", 1);
    const int64_t first = front ? 0 : step.rank() - count;
    FinishReduction(step, type, Range(first, first + count), false);
  };
}

void ArgExtremum(Step& step) {
  step.Finish(step.Add(step.type(), {step.in()},
                       {{"axis", step.Axis("axis", -1)}, {"keepdims", step.Int("keepdims", 1)}}));
}

void TopK(Step& step) {
  const std::string count = step.inputs() > 1
                                ? step.Add("Reshape", {step.InputAsInt64(1), step.List({1})})
                                : step.List({step.Int("k", 0)});
  const Tensors results =
      step.AddWithOutputs(2, "TopK", {step.in(), count}, {{"axis", step.Axis("axis", -1)}});
  for (const int index : {0, 1}) step.Finish(results[index], Layout::kOwn, index);
}

}  // namespace

Rules MathRules() {
  Rules rules{
      {"ArgMax", ArgExtremum},
      {"ArgMin", ArgExtremum},
      {"EQ", Binary("Equal")},
      {"Elu", Renamed("Elu", {{"alpha", 1}})},
      {"GE", Binary("GreaterOrEqual")},
      {"GT", Binary("Greater")},
      {"HardSigmoid", Renamed("HardSigmoid", {{"alpha", 0.2F}, {"beta", 0.5F}})},
      {"LE", Binary("LessOrEqual")},
      {"LT", Binary("Less")},
      {"LeakyRelu", Renamed("LeakyRelu", {{"alpha", 0.01F}})},
      {"Mean", Binary("Add", Average)},
      {"NE", Binary("Equal", Negate)},
      {"Negative", Renamed("Neg")},
      {"Pow", Binary("Pow", RaiseToExponent)},
      {"Sum", Binary("Add")},
      {"ThresholdedRelu", Renamed("ThresholdedRelu", {{"alpha", 1}})},
      {"TopK", TopK},
      {"Where", Where},
  };
  for (const auto& [type, formula] : Formulas()) rules[type] = Unary(formula);
  rules["FloatToHalf"] = rules["HalfToFloat"] = rules["Cast"];
  for (const char* type :
       {"Abs", "Acos",  "Asin",     "Atan",     "Ceil",       "Cos",  "Cosh",    "Erf",
        "Exp", "Floor", "Log",      "Not",      "Reciprocal", "Relu", "Sigmoid", "Sign",
        "Sin", "Sinh",  "Softplus", "Softsign", "Sqrt",       "Tan",  "Tanh"}) {
    rules[type] = Renamed(type);
  }
  for (const char* type : {"Add", "And", "Div", "Max", "Min", "Mul", "Or", "Sub", "Xor"}) {
    rules[type] = Binary(type);
  }
  for (const std::string kind : {"L1", "L2", "Max", "Mean", "Min", "Sum"}) {
    rules["Reduce" + kind] = Reduce;
  }
  for (const std::string kind : {"Max", "Mean", "Sum"}) {
    rules["ReduceFront" + kind] = ReduceEnd("Reduce" + kind, true);
    rules["ReduceBack" + kind] = ReduceEnd("Reduce" + kind, false);
  }
  return rules;
}

}  // namespace quantscope::convert::translate::to_onnx
