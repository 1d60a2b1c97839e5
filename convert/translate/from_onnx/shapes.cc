#include <algorithm>
#include <climits>
#include <cmath>

#include "convert/translate/from_onnx/rules.h"

namespace quantscope::convert::translate::from_onnx {
namespace {

// The position on an axis that an index stands for, as in a slice in Python.
int64_t Position(int64_t index, int64_t length) {
  return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length);
}

Dims SortedAxes(const Step& step, Dims axes, int added) {
  for (int64_t& axis : axes) axis = step.FromFront(axis, added);
  std::ranges::sort(axes);
  return axes;
}

std::string FillInts(Step& step, const Dims& values) { return step.Fill(onnx::Int64List(values)); }

std::string AddLength(Step& step, const std::string& blob, int64_t axis) {
  return step.Add("Shape", {blob}, {{"axes", Dims{step.FromFront(axis)}}});
}

void Identity(Step& step) { step.FinishWith(step.in()); }

void Dropout(Step& step) {
  if (step.has(2) && step.Constant(2, "training_mode").At(0) != 0) Refuse("training_mode=1");
  Identity(step);
}

void Shape(Step& step) {
  if (step.node().attribute().empty()) return step.Finish("Shape", {step.in()});
  const Dims axes = Range(Position(step.Int("start", 0), step.rank()),
                          Position(step.Int("end", step.rank()), step.rank()));
  if (axes.empty()) return step.Finish("Copy", {FillInts(step, {})});
  step.Finish("Shape", {step.in()}, {{"axes", axes}});
}

// With elements to hold, a shape can have no true zero, so `allowzero` changes nothing.
void Reshape(Step& step) {
  if (step.facts(1).constant.defined()) {
    return step.Finish("Reshape", {step.in()}, {{"shape", step.ConstantInts(1, "shape")}});
  }
  const int64_t rank = step.facts(1).dims && step.rank(1) == 1 ? step.dims(1)[0] : -1;
  if (rank == 0) return step.Finish("Reshape", {step.in()}, {{"shape", Dims()}});
  step.Finish("Reshape", step.inputs());
  if (rank > 0) step.SetOutputDims(Dims(rank, -1));
}

void Flatten(Step& step) {
  const int64_t axis = step.Int("axis", 1);
  step.Finish("Flatten", {step.in()}, {{"axis", axis < 0 ? step.FromFront(axis) : axis}});
}

void Squeeze(Step& step) {
  Dims axes = SortedAxes(step, step.ConstantInts(1, "axes"), 0);
  if (axes.empty()) {
    Dims kept;
    for (int axis = 0; axis < step.rank(); ++axis) {
      const int64_t length = step.length(axis);
      if (length < 0) Refuse("no axes, on an input with an axis of open length");
      length == 1 ? axes.push_back(axis) : kept.push_back(length);
    }
    step.SetOutputDims(kept);
  }
  if (axes.empty()) return Identity(step);
  step.Finish("Squeeze", {step.in()}, {{"dims", axes}});
}

void Unsqueeze(Step& step) {
  const Dims axes = step.ConstantInts(1, "axes");
  if (axes.empty()) return Identity(step);
  const int added = static_cast<int>(axes.size());
  step.Finish("ExpandDims", {step.in()}, {{"dims", SortedAxes(step, axes, added)}});
}

void Transpose(Step& step) {
  step.Finish("Transpose", {step.in()}, {{"axes", onnx::GetInts(step.node(), "perm")}});
}

void Concat(Step& step) {
  step.Finish("Concat", step.inputs(), {{"axis", step.Axis(step.Int("axis", 0))}});
}

void Gather(Step& step) {
  step.Finish("Gather", step.inputs(), {{"axis", step.Int("axis", 0)}, {"wrap_indices", 1}});
}

// Without sizes, all parts but the last have the length of the axis over their number, rounded up.
void Split(Step& step) {
  const int64_t axis = step.Axis(step.Int("axis", 0));
  const int64_t parts = step.node().output_size();
  const int64_t length = step.length(axis);
  Dims sizes = step.ConstantInts(1, "split");
  if (sizes.empty() && length >= 0) {
    sizes.assign(parts, (length + parts - 1) / parts);
    sizes.back() = length - (parts - 1) * sizes.front();
  }
  if (!sizes.empty() && std::ranges::min(sizes) < 0) Refuse("more parts than it can fill");
  if (!sizes.empty() || !onnx::FindAttribute(step.node(), "num_outputs")) {
    return step.FinishAll("Split", {step.in()}, {{"axis", axis}, {"split", sizes}});
  }
  Dims times_part(parts, 1);
  Dims times_total(parts, 0);
  times_part.back() = 1 - parts;
  times_total.back() = 1;
  const std::string total = AddLength(step, step.in(), axis);
  const std::string padded = step.Add("Add", {total, FillInts(step, {parts - 1})});
  const std::string part = step.Add("Div", {padded, FillInts(step, {parts})});
  const std::string from_part = step.Add("Mul", {part, FillInts(step, times_part)});
  const std::string from_total = step.Add("Mul", {total, FillInts(step, times_total)});
  const std::string wide = step.Add("Add", {from_part, from_total});
  step.FinishAll("Split", {step.in(), step.Add("Cast", {wide}, {CastTo(DataType::kInt32)})},
                 {{"axis", axis}});
}

// Caffe2 takes bounds for all axes up to the one that is cut, with -1 for the end. It clamps bounds
// that are too high, but rejects those that are too low or in the wrong order.
std::string AddSlice(Step& step, const std::string& blob, int64_t axis, int64_t start,
                     int64_t end) {
  if (const int64_t length = step.length(axis); length >= 0) {
    start = Position(start, length);
    end = Position(end, length);
  }
  Dims starts(axis + 1, 0);
  Dims ends(axis + 1, -1);
  if (start >= 0 && end >= 0) {
    starts.back() = start;
    ends.back() = std::max(start, end);
    return step.Add("Slice", {blob}, {{"starts", starts}, {"ends", ends}});
  }
  const std::string length = AddLength(step, blob, axis);
  const auto position_from = [&](int64_t index, const std::string& lowest) {
    const std::string given = FillInts(step, {index});
    const std::string position = index < 0 ? step.Add("Add", {length, given}) : given;
    return step.Add("Where", {step.Add("GT", {position, lowest}), position, lowest});
  };
  const auto after_others = [&](const Dims& bounds, const std::string& last) {
    if (axis == 0) return last;
    const std::string others = FillInts(step, Dims(bounds.begin(), bounds.end() - 1));
    return step.Add("Concat", {others, last}, {{"axis", 0}});
  };
  const std::string first = position_from(start, FillInts(step, {0}));
  const std::string last = position_from(end, first);
  return step.Add("Slice", {blob, after_others(starts, first), after_others(ends, last)});
}

void Slice(Step& step) {
  const Dims starts = step.ConstantInts(1, "starts");
  const Dims ends = step.ConstantInts(2, "ends");
  const Dims axes = step.has(3) ? step.ConstantInts(3, "axes") : Range(0, std::ssize(starts));
  if (ends.size() != starts.size() || axes.size() != starts.size()) Refuse("unmatched bounds");
  for (const int64_t stride : step.ConstantInts(4, "steps")) {
    if (stride != 1) Refuse("a step of {}", stride);
  }
  const auto as_int = [](int64_t index) { return std::clamp<int64_t>(index, INT_MIN, INT_MAX); };
  std::string blob = step.in();
  for (size_t cut = 0; cut < axes.size(); ++cut) {
    blob = AddSlice(step, blob, step.FromFront(axes[cut]), as_int(starts[cut]), as_int(ends[cut]));
  }
  step.FinishWith(blob);
}

// Caffe2 would read past an image that is too small for what is to be reflected.
void RequireLongerThan(Step& step, int64_t axis, int64_t pad) {
  const char* problem = "more to reflect than there is";
  if (step.length(axis) < 0) {
    step.Assert(step.Add("GT", {AddLength(step, step.in(), axis), FillInts(step, {pad})}), problem);
  } else if (step.length(axis) <= pad) {
    Refuse("{}", problem);
  }
}

void Pad(Step& step) {
  const std::string mode = onnx::GetString(step.node(), "mode", "constant");
  if (mode != "constant" && mode != "reflect" && mode != "edge") Refuse("mode={}", mode);
  const Dims given = step.ConstantInts(1, "pads");
  const Dims axes = step.has(3) ? step.ConstantInts(3, "axes") : Range(0, std::ssize(given) / 2);
  if (given.size() != 2 * axes.size()) Refuse("unmatched pads");
  const int64_t rank = step.has(3) ? step.rank() : std::ssize(axes);
  Dims pads(4, 0);  // Top, left, bottom and right.
  for (size_t index = 0; index < given.size(); ++index) {
    const int64_t axis = step.FromFront(axes[index % axes.size()]);
    if (given[index] == 0) continue;
    if (given[index] < 0) Refuse("negative pads");
    if (rank != 4 || axis < 2) Refuse("pads other than around an image");
    pads[axis - 2 + (index < axes.size() ? 0 : 2)] = given[index];
  }
  if (pads == Dims(4, 0)) return Identity(step);
  for (int side = 0; side < 2 && mode == "reflect"; ++side) {
    RequireLongerThan(step, 2 + side, std::max(pads[side], pads[2 + side]));
  }
  const Tensor value = step.has(2) ? step.Constant(2, "value") : onnx::FloatScalar(0);
  // Caffe2 demands a kernel if the name starts with "Conv" or holds "Pool", and then ignores it.
  step.Finish("PadImage", {step.in()},
              {{"pads", pads},
               {"mode", mode},
               {"value", value.size() > 0 ? value.At(0) : 0},
               {"kernel", 1}});
}

void Resize(Step& step) {
  step.Require("mode", "nearest");
  if (step.has(3) && step.Constant(3, "sizes").size() > 0) Refuse("sizes in place of scales");
  if (onnx::FindAttribute(step.node(), "axes")) Refuse("axes");
  const Tensor& scales = step.Constant(2, "scales");
  const auto is_whole = [](float scale) { return scale >= 1 && scale == std::floor(scale); };
  if (!scales.is_float() || scales.size() != 4 || scales.At(0) != 1 || scales.At(1) != 1 ||
      !std::ranges::all_of(scales.floats(), is_whole)) {
    Refuse("scales other than whole numbers for height and width");
  }
  if (scales.At(2) == 1 && scales.At(3) == 1) return Identity(step);
  // Under whole scales, these all repeat each pixel.
  const std::string sampling =
      onnx::GetString(step.node(), "coordinate_transformation_mode", "half_pixel");
  const std::string rounding = onnx::GetString(step.node(), "nearest_mode", "round_prefer_floor");
  const bool centred = sampling.starts_with("half_pixel") || sampling == "pytorch_half_pixel";
  if (centred ? !rounding.starts_with("round") : sampling != "asymmetric" || rounding != "floor") {
    Refuse("{} sampling and {} rounding", sampling, rounding);
  }
  step.Finish("ResizeNearest", {step.in()},
              {{"height_scale", scales.At(2)}, {"width_scale", scales.At(3)}});
}

}  // namespace

Rules ShapeRules() {
  using enum Types;
  return {
      {"Concat", {kAny, Concat, /*takes_empty=*/true}},
      {"Dropout", {kAny, Dropout}},
      {"Flatten", {kAny, Flatten}},
      {"Gather", {kAny, Gather}},
      {"Identity", {kAny, Identity}},
      {"Pad", {kFloat, Pad}},
      {"Reshape", {kAny, Reshape}},
      {"Resize", {kFloat, Resize}},
      {"Shape", {kAny, Shape}},
      {"Slice", {kAny, Slice}},
      {"Split", {kAny, Split, /*takes_empty=*/true}},
      {"Squeeze", {kAny, Squeeze}},
      {"Transpose", {kNumbers, Transpose}},
      {"Unsqueeze", {kAny, Unsqueeze}},
  };
}

}  // namespace quantscope::convert::translate::from_onnx
