#include <set>

#include "convert/translate/to_onnx/rules.h"

namespace quantscope::convert::translate::to_onnx {
namespace {

void Identity(Step& step) {
  const Layout layout = step.EasiestLayout();
  step.Finish(step.in(0, layout), layout);
}

// The same tensor serves as both, so the transposition is left to whoever needs it.
void ToChannelsLast(Step& step) { step.Finish(step.in(), Layout::kChannelsFirst); }
void ToChannelsFirst(Step& step) { step.Finish(step.in(0, Layout::kChannelsFirst)); }

void Transpose(Step& step) {
  const Dims order = step.Ints("axes");
  if (order == Dims{0, 2, 3, 1}) return ToChannelsLast(step);
  if (order == Dims{0, 3, 1, 2}) return ToChannelsFirst(step);
  step.Finish(step.Add("Transpose", {step.in()},
                       order.empty() ? Attributes() : Attributes{{"perm", order}}));
}

void FinishSizes(Step& step, const std::string& sizes) {
  step.Finish(step.Cast(sizes, DataType::kInt64, step.output(1).type), Layout::kOwn, 1);
}

void Reshape(Step& step) {
  const std::string shape =
      step.inputs() > 1 ? step.InputAsInt64(1) : step.List(step.Ints("shape"));
  step.Finish(step.Add("Reshape", {step.in(), shape}));
  if (step.needs(1)) FinishSizes(step, step.Add("Shape", {step.in()}));
}

void ResizeLike(Step& step) {
  step.Finish(step.Add("Reshape", {step.in(), step.Add("Shape", {step.in(1)})}));
}

void Flatten(Step& step) {
  step.Finish(step.Add("Flatten", {step.in()}, {{"axis", step.Axis("axis", 1)}}));
}

void FlattenToVec(Step& step) { step.Finish(step.Add("Reshape", {step.in(), step.List({-1})})); }

Rule WithAxes(const char* type) {
  return [type](Step& step) {
    const Dims given = step.Ints("dims");
    const std::set<int64_t> axes(given.begin(), given.end());
    step.Finish(step.Add(type, {step.in(), step.List({axes.begin(), axes.end()})}));
  };
}

void Shape(Step& step) {
  const std::string shape = step.Add("Shape", {step.in()});
  const Dims axes = step.Ints("axes");
  step.Finish(axes.empty() ? shape : step.Add("Gather", {shape, step.List(axes)}));
}

// The axis of the whole along which its parts are joined or split, in the given layout.
int64_t JoinAxis(const Step& step, const Value& whole, Layout layout) {
  int64_t axis = step.Int("axis", step.ImageLayout() == Layout::kOwn ? 1 : 3);
  if (axis < 0) axis += whole.rank();
  if (layout == Layout::kOwn || axis == 0) return axis;
  return axis == whole.rank() - 1 ? 1 : axis + 1;
}

bool HasAxisForParts(const Step& step) { return step.Has("axis") && step.Int("add_axis", 0) != 0; }

void Concat(Step& step) {
  const Layout layout = step.EasiestLayout();
  const int64_t axis = JoinAxis(step, step.output(), layout);
  Tensors parts = step.AllInputs(layout);
  if (HasAxisForParts(step)) {
    for (std::string& part : parts) part = step.Add("Unsqueeze", {part, step.List({axis})});
  }
  step.Finish(step.Add("Concat", parts, {{"axis", axis}}), layout);
  if (!step.needs(1)) return;
  for (std::string& part : parts)
    part = step.Add("Shape", {part}, {{"start", axis}, {"end", axis + 1}});
  FinishSizes(step, step.Add("Concat", parts, {{"axis", 0}}));
}

void Split(Step& step) {
  const Layout layout = step.EasiestLayout();
  const int64_t axis = JoinAxis(step, step.input(), layout);
  Tensors inputs{step.in(0, layout)};
  if (step.inputs() > 1) {
    inputs.push_back(step.InputAsInt64(1));
  } else if (!step.Ints("split").empty()) {
    inputs.push_back(step.List(step.Ints("split")));
  }
  const Tensors parts = step.AddWithOutputs(step.outputs(), "Split", inputs, {{"axis", axis}});
  for (int index = 0; index < step.outputs(); ++index) {
    const std::string& part = parts[index];
    step.Finish(HasAxisForParts(step) ? step.Add("Squeeze", {part, step.List({axis})}) : part,
                layout, index);
  }
}

// Caffe2 counts from one past the end: -1 is the end itself.
void Slice(Step& step) {
  const auto bounds = [&](int input, const char* name) {
    Dims numbers = step.Ints(name);
    if (step.inputs() > 1) {
      const Tensor& given = step.ConstantInput(input, name);
      numbers.resize(given.size());
      for (size_t axis = 0; axis < numbers.size(); ++axis) {
        numbers[axis] = std::min<double>(given.At(axis), INT32_MAX);
      }
    }
    for (int64_t& bound : numbers) bound = bound == -1 ? INT64_MAX : bound + (bound < 0 ? 1 : 0);
    return step.List(numbers);
  };
  step.Finish(step.Add("Slice", {step.in(), bounds(1, "starts"), bounds(2, "ends")}));
}

void Gather(Step& step) {
  if (step.Int("match_outer", 0) != 0) Refuse("match_outer=1");
  const int axis = step.type() == "BatchGather" ? 1 : step.Axis("axis", 0);
  step.Finish(step.Add("Gather", step.AllInputs(Layout::kOwn), {{"axis", axis}}));
}

void Tile(Step& step) {
  if (step.inputs() > 1) Refuse("its count as an input");
  Dims repeats(step.rank(), 1);
  repeats[step.Axis("axis", 0)] = step.Int("tiles", 1);
  step.Finish(step.Add("Tile", {step.in(), step.List(repeats)}));
}

// A length that is to be kept is -1 in Caffe2, and 1 in ONNX.
void Expand(Step& step) {
  step.Finish(step.Add("Expand", {step.in(), step.Add("Abs", {step.InputAsInt64(1)})}));
}

}  // namespace

Rules ShapeRules() {
  Rules rules{
      {"BatchGather", Gather},
      {"Concat", Concat},
      {"DepthConcat", Concat},
      {"DepthSplit", Split},
      {"Expand", Expand},
      {"ExpandDims", WithAxes("Unsqueeze")},
      {"Flatten", Flatten},
      {"FlattenToVec", FlattenToVec},
      {"Gather", Gather},
      {"NCHW2NHWC", ToChannelsLast},
      {"NHWC2NCHW", ToChannelsFirst},
      {"Reshape", Reshape},
      {"ResizeLike", ResizeLike},
      {"Shape", Shape},
      {"Slice", Slice},
      {"Split", Split},
      {"Squeeze", WithAxes("Squeeze")},
      {"Tile", Tile},
      {"Transpose", Transpose},
  };
  for (const char* type :
       {"Alias", "Copy", "CopyFromCPUInput", "Dropout", "EnsureCPUOutput", "StopGradient"}) {
    rules[type] = Identity;
  }
  return rules;
}

}  // namespace quantscope::convert::translate::to_onnx
