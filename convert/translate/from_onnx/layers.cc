#include <fmt/ranges.h>

#include <algorithm>

#include "caffe2/proto/caffe2_legacy.pb.h"
#include "convert/translate/ceil_mode.h"
#include "convert/translate/from_onnx/rules.h"

namespace quantscope::convert::translate::from_onnx {
namespace {

bool AllEqual(const Dims& numbers, int64_t value) {
  return std::ranges::count(numbers, value) == std::ssize(numbers);
}

void CheckSpatialAxes(int64_t count) {
  if (count < 1 || count > 3) Refuse("{} spatial axes", count);
}

// The geometry of a convolution or a pool, with `auto_pad` and `ceil_mode` turned into padding.
class Window {
 public:
  explicit Window(const Step& step) : step_(step) {
    const onnx::NodeProto& node = step.node();
    kernel = onnx::GetInts(node, "kernel_shape");
    if (kernel.empty() && step.rank(1) > 2)
      kernel.assign(step.dims(1).begin() + 2, step.dims(1).end());
    CheckSpatialAxes(axes());
    strides = onnx::GetInts(node, "strides", Dims(axes(), 1));
    dilations = onnx::GetInts(node, "dilations", Dims(axes(), 1));
    pads = onnx::GetInts(node, "pads", Dims(2 * axes(), 0));
    if (strides.size() != kernel.size() || dilations.size() != kernel.size() ||
        pads.size() != 2 * kernel.size() || std::ranges::min(strides) < 1 ||
        (step.facts().dims && step.rank() != axes() + 2)) {
      Refuse("a window that does not fit its input");
    }
    if (std::ranges::min(kernel) < 1) Refuse("a kernel of unknown size");

    const std::string auto_pad = onnx::GetString(node, "auto_pad", "NOTSET");
    if (auto_pad.starts_with("SAME")) {
      PadToSame(auto_pad);
    } else if (step.Int("ceil_mode", 0) != 0) {
      rounds_up = true;
      for (int axis = 0; axis < axes(); ++axis) {
        pad_after(axis) = PaddingThatRoundsUp(pad_after(axis), kernel[axis], strides[axis]);
      }
    }
  }

  int axes() const { return static_cast<int>(kernel.size()); }
  void RequireNoDilation() const {
    if (!AllEqual(dilations, 1)) Refuse("dilations={}", dilations);
  }

  Arguments With(Arguments arguments) const {
    arguments.emplace_back("kernels", kernel);
    arguments.emplace_back("strides", strides);
    arguments.push_back(pads_at_run_time_ ? Argument("legacy_pad", +::caffe2::SAME)
                                          : Argument("pads", pads));
    return arguments;
  }

  Dims OutputDims(int64_t channels) const {
    Dims dims{step_.length(0), channels};
    for (int axis = 0; axis < axes(); ++axis) {
      const int64_t length = step_.length(axis + 2);
      const int64_t room = length + pads[axis] + pads[axes() + axis] - reach(axis);
      if (length >= 0 && room < 0) Refuse("a window larger than its input");
      dims.push_back(length < 0 ? -1 : room / strides[axis] + 1);
    }
    return dims;
  }

  Dims kernel;
  Dims strides;
  Dims dilations;
  Dims pads;  // Before each axis, and then after each.
  bool rounds_up = false;

 private:
  int64_t reach(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  int64_t& pad_after(int axis) { return pads[axes() + axis]; }

  void PadToSame(const std::string& auto_pad) {
    const bool upper = auto_pad == "SAME_UPPER";
    bool caffe2_agrees = upper && AllEqual(dilations, 1);
    for (int axis = 0; axis < axes(); ++axis) {
      const int64_t length = step_.length(axis + 2);
      const int64_t last_stride = length < 0 ? 1 : (length - 1) % strides[axis] + 1;
      const int64_t total = std::max<int64_t>(reach(axis) - last_stride, 0);
      pads[axis] = upper ? total / 2 : (total + 1) / 2;
      pad_after(axis) = total - pads[axis];
      pads_at_run_time_ |= length < 0 && strides[axis] > 1 && kernel[axis] > 1;
      // Caffe2 lets the padding go below zero, which shifts the windows from -2 on.
      caffe2_agrees &= kernel[axis] - strides[axis] > -2;
    }
    if (pads_at_run_time_ && !caffe2_agrees) {
      Refuse("auto_pad={} and such strides on axes of open length", auto_pad);
    }
  }

  const Step& step_;
  bool pads_at_run_time_ = false;
};

Blobs LayerInputs(const Step& step) {
  Blobs inputs{step.in(0), step.in(1)};
  if (step.has(2)) inputs.push_back(step.in(2));
  return inputs;
}

void Conv(Step& step) {
  const Window window(step);
  step.Finish("Conv", LayerInputs(step),
              window.With({{"dilations", window.dilations}, {"group", step.Int("group", 1)}}));
  step.SetOutputDims(window.OutputDims(step.facts(1).dims ? step.dims(1).at(0) : -1));
}

void ConvTranspose(Step& step) {
  if (onnx::GetString(step.node(), "auto_pad") != "VALID") step.Require("auto_pad", "NOTSET");
  if (onnx::FindAttribute(step.node(), "output_shape")) Refuse("output_shape");
  const Window window(step);
  window.RequireNoDilation();
  if (window.axes() != 2) Refuse("other than 2 spatial axes");
  const Dims extra = onnx::GetInts(step.node(), "output_padding", {0, 0});
  step.Finish("ConvTranspose", LayerInputs(step),
              window.With({{"adjs", extra}, {"group", step.Int("group", 1)}}));
}

void Pool(Step& step) {
  const Window window(step);
  window.RequireNoDilation();
  bool counts_pads = step.Int("count_include_pad", 0) != 0;
  if (counts_pads && window.rounds_up) {
    // The padding that stands for ceil_mode must not be counted, and Caffe2 counts all or none.
    if (!AllEqual(onnx::GetInts(step.node(), "pads"), 0)) Refuse("ceil_mode=1 and counted padding");
    counts_pads = false;
  }
  step.Finish(step.node().op_type(), {step.in()},
              window.With(counts_pads ? Arguments{{"count_include_pad", 1}} : Arguments()));
  step.SetOutputDims(window.OutputDims(step.length(1)));
}

bool IsConstantMatrix(const Facts& facts) {
  return facts.constant.is_float() && facts.constant.rank() == 2;
}

// The blob of a constant matrix as FC takes it, with a row for each output.
std::string FCWeight(Step& step, bool has_output_rows, float factor) {
  if (has_output_rows && factor == 1) return step.in(1);
  const Tensor& matrix = step.facts(1).constant;
  return step.Fill(Scaled(has_output_rows ? matrix : matrix.WithAxisMoved(0, 1), factor));
}

void Gemm(Step& step) {
  const bool transpose_a = step.Int("transA", 0) != 0;
  const bool transpose_b = step.Int("transB", 0) != 0;
  const float alpha = step.Float("alpha", 1);
  const float beta = step.Float("beta", 1);
  const auto times = [&](const std::string& blob, float factor) {
    return factor == 1 ? blob : step.Add("Scale", {blob}, {{"scale", factor}});
  };
  bool addend_left = step.has(2) && beta != 0;
  std::string product;
  if (IsConstantMatrix(step.facts(1))) {
    const int64_t width = step.dims(1)[transpose_b ? 0 : 1];
    const Tensor addend = addend_left ? step.facts(2).constant : Tensor();
    std::string bias;
    if (addend.is_float() && (addend.dims() == Dims{width} || addend.dims() == Dims{1, width})) {
      const bool as_it_is = beta == 1 && addend.rank() == 1;
      bias = as_it_is ? step.in(2) : step.Fill(Scaled(addend, beta).Reshaped({width}));
      addend_left = false;
    } else {
      bias = step.Fill(Tensor::Zeros({width}));
    }
    const std::string rows = transpose_a ? step.Add("Transpose", {step.in()}) : step.in();
    product = step.Add("FC", {rows, FCWeight(step, transpose_b, alpha), bias});
  } else {
    product = times(step.Add("MatMul", {step.in(0), step.in(1)},
                             {{"trans_a", transpose_a}, {"trans_b", transpose_b}}),
                    alpha);
  }
  step.FinishWith(addend_left ? step.Add("Add", {product, times(step.in(2), beta)}) : product);
}

void MatMul(Step& step) {
  if (IsConstantMatrix(step.facts(1)) && step.facts().dims && step.rank() >= 2) {
    const std::string bias = step.Fill(Tensor::Zeros({step.dims(1)[1]}));
    step.Finish("FC", {step.in(), FCWeight(step, false, 1), bias}, {{"axis", step.rank() - 1}});
    return;
  }
  const auto may_be_vector = [&](int input) {
    return !step.facts(input).dims || step.rank(input) == 1;
  };
  // Caffe2 gives the product of two vectors an axis.
  const bool scalar = may_be_vector(0) && may_be_vector(1) && step.rank(0) == step.rank(1);
  const std::string product = step.Add("BatchMatMul", step.inputs(), {{"broadcast", 1}});
  step.FinishWith(scalar ? step.Add("Squeeze", {product}, {{"dims", Dims{0}}}) : product);
}

void BatchNormalization(Step& step) {
  step.Require("training_mode", 0);
  if (step.node().output_size() > 1) Refuse("more than one output");
  if (step.facts().dims && step.rank() < 2) Refuse("no channel axis");
  step.Finish("SpatialBN", step.inputs(),
              {{"is_test", 1}, {"epsilon", step.Float("epsilon", 1e-5F)}});
}

void InstanceNormalization(Step& step) {
  step.Finish("InstanceNorm", step.inputs(), {{"epsilon", step.Float("epsilon", 1e-5F)}});
}

void LocalResponseNormalization(Step& step) {
  if (step.facts().dims && step.rank() != 4) Refuse("other than 2 spatial axes");
  step.Finish("LRN", {step.in()},
              {{"size", step.Int("size", 1)},
               {"alpha", step.Float("alpha", 1e-4F)},
               {"beta", step.Float("beta", 0.75F)},
               {"bias", step.Float("bias", 1)}});
}

}  // namespace

std::string AddGlobalPool(Step& step, const std::string& type) {
  const int axes = step.facts().dims ? step.rank() - 2 : 2;
  CheckSpatialAxes(axes);
  // Caffe2 demands a kernel of any pool with "Pool" in its name, though a global one ignores it.
  return step.Add(type, {step.in()}, {{"global_pooling", 1}, {"kernels", Dims(axes, 1)}});
}

Rules LayerRules() {
  using enum Types;
  const auto global = [](const char* type) {
    return Rule{kFloat, [type](Step& step) { step.FinishWith(AddGlobalPool(step, type)); }};
  };
  return {
      {"AveragePool", {kFloat, Pool}},
      {"BatchNormalization", {kFloat, BatchNormalization}},
      {"Conv", {kFloat, Conv}},
      {"ConvTranspose", {kFloat, ConvTranspose}},
      {"Gemm", {kFloat, Gemm}},
      {"GlobalAveragePool", global("AveragePool")},
      {"GlobalMaxPool", global("MaxPool")},
      {"InstanceNormalization", {kFloat, InstanceNormalization}},
      {"LRN", {kFloat, LocalResponseNormalization}},
      {"MatMul", {kFloat, MatMul}},
      {"MaxPool", {kFloat, Pool}},
  };
}

}  // namespace quantscope::convert::translate::from_onnx
