#include <algorithm>

#include "caffe2/proto/caffe2_legacy.pb.h"
#include "convert/translate/ceil_mode.h"
#include "convert/translate/to_onnx/rules.h"

namespace quantscope::convert::translate::to_onnx {
namespace {

// Caffe2 takes a list, one number for an image, or a number for each of an image's sides.
Dims Spelled(const Step& step, const std::string& name, std::string_view sides, int fallback) {
  Dims numbers = step.Ints(name + "s");
  if (step.Has(name)) {
    numbers.resize(sides.size(), step.Int(name, 0));
  } else if (std::ranges::all_of(sides, [&](char side) { return step.Has(name + '_' + side); })) {
    for (const char side : sides) numbers.push_back(step.Int(name + '_' + side, 0));
  }
  if (numbers.empty()) numbers.assign((step.rank() - 2) * sides.size() / 2, fallback);
  return numbers;
}

Dims PerAxis(const Step& step, const std::string& name, int fallback) {
  return Spelled(step, name, "hw", fallback);
}

Dims Pads(const Step& step) { return Spelled(step, "pad", "tlbr", 0); }

Attribute Padding(const Step& step, const Dims& kernel, const Dims& strides) {
  const int64_t legacy = step.Int("legacy_pad", ::caffe2::NOTSET);
  const size_t axes = kernel.size();
  Dims pads = Pads(step);
  bool depends_on_length = false;
  for (size_t axis = 0; axis < axes; ++axis) {
    if (legacy == ::caffe2::SAME) {
      // From there on Caffe2 shifts the windows, by how much depending on the input's length.
      if (strides[axis] > kernel[axis] + 1) Refuse("legacy_pad=SAME and gaps between its windows");
      depends_on_length |= strides[axis] > 1 && kernel[axis] > 1;
      pads[axis] = (kernel[axis] - 1) / 2;
      pads[axes + axis] = kernel[axis] / 2;
    } else if (legacy == ::caffe2::CAFFE_LEGACY_POOLING) {
      if (pads[axis] >= kernel[axis] || (pads[axis] == 0 && strides[axis] > kernel[axis]) ||
          PerAxis(step, "dilation", 1)[axis] != 1) {
        Refuse("legacy_pad=CAFFE_LEGACY_POOLING and windows that may miss the input");
      }
      pads[axes + axis] = PaddingThatRoundsUp(pads[axis], kernel[axis], strides[axis]);
    }
  }
  return depends_on_length ? Attribute("auto_pad", std::string("SAME_UPPER"))
                           : Attribute("pads", pads);
}

Attributes Geometry(const Step& step, const Dims& kernel) {
  const Dims strides = PerAxis(step, "stride", 1);
  if (std::ssize(kernel) != step.rank() - 2 || strides.size() != kernel.size()) {
    Refuse("a window of another rank than its input");
  }
  return {{"kernel_shape", kernel}, {"strides", strides}, Padding(step, kernel, strides)};
}

// Either kind of convolution holds its kernel between the two channel axes, or after them.
Dims KernelOfWeights(const Step& step) {
  const Dims& dims = step.input(1).dims;
  const bool channels_last = step.ImageLayout() == Layout::kChannelsFirst;
  return channels_last ? Dims(dims.begin() + 1, dims.end() - 1)
                       : Dims(dims.begin() + 2, dims.end());
}

void FinishConvolution(Step& step, const std::string& type, Attributes attributes) {
  const Layout layout = step.ImageLayout();
  if (step.input(1).constant.defined()) step.FixAxis(layout == Layout::kOwn ? 1 : step.rank() - 1);
  attributes.emplace_back("group", step.Int("group", 1));
  step.Finish(step.Add(type, step.AllInputs(layout), attributes), layout);
}

void Conv(Step& step) {
  Attributes attributes = Geometry(step, KernelOfWeights(step));
  attributes.emplace_back("dilations", PerAxis(step, "dilation", 1));
  FinishConvolution(step, "Conv", std::move(attributes));
}

// Under legacy_pad it has no padding at all.
void ConvTranspose(Step& step) {
  FinishConvolution(step, "ConvTranspose",
                    {{"kernel_shape", KernelOfWeights(step)},
                     {"strides", PerAxis(step, "stride", 1)},
                     {"pads", Pads(step)},
                     {"output_padding", PerAxis(step, "adj", 0)}});
}

void Pool(Step& step) {
  const std::string type = step.type().starts_with("Max") ? "MaxPool" : "AveragePool";
  const Layout layout = step.ImageLayout();
  if (step.Int("global_pooling", 0) != 0) {
    return step.Finish(step.Add("Global" + type, {step.in(0, layout)}), layout);
  }
  Attributes attributes = Geometry(step, PerAxis(step, "kernel", 0));
  if (type == "AveragePool" && step.Int("count_include_pad", 0) != 0) {
    attributes.emplace_back("count_include_pad", 1);
  }
  step.Finish(step.Add(type, {step.in(0, layout)}, attributes), layout);
}

void PadImage(Step& step) {
  const Layout layout = step.ImageLayout();
  const Dims sides = Pads(step);
  const std::string mode = step.String("mode", "constant");
  Tensors inputs{step.in(0, layout),
                 step.List({0, 0, sides[0], sides[1], 0, 0, sides[2], sides[3]})};
  if (mode == "constant") inputs.push_back(step.Number(step.Float("value", 0)));
  step.Finish(step.Add("Pad", inputs, {{"mode", mode}}), layout);
}

void Resize(Step& step) {
  std::vector<float> scales{1, 1, step.Float("height_scale", 1), step.Float("width_scale", 1)};
  if (step.inputs() > 1) std::ranges::copy(step.ConstantInput(1, "scales").floats(), &scales[2]);
  const bool nearest = step.type() == "ResizeNearest";
  const Layout layout = nearest ? step.ImageLayout() : Layout::kOwn;
  const Attributes attributes{
      {"mode", std::string(nearest ? "nearest" : "linear")},
      {"coordinate_transformation_mode", std::string(nearest ? "asymmetric" : "align_corners")},
      {"nearest_mode", std::string("floor")}};
  const Tensors inputs{step.in(0, layout), "", step.Constant(onnx::FloatList(scales))};
  step.Finish(step.Add("Resize", inputs, attributes), layout);
}

// The channels become a matrix with a row for each group, which is transposed.
void ChannelShuffle(Step& step) {
  const Layout layout = step.ImageLayout();
  const auto with_rows = [&](const std::string& tensor, int64_t rows) {
    Dims shape(step.rank() + 1, 0);
    shape[1] = rows;
    shape[2] = -1;
    return step.Add("Reshape", {tensor, step.List(shape)});
  };
  const Dims swap = Swapping(step.rank() + 1, 1, 2);
  const std::string row = step.Add("Unsqueeze", {step.in(0, layout), step.List({1})});
  const std::string matrix = with_rows(row, step.Int("group", 1));
  const std::string shuffled = with_rows(step.Add("Transpose", {matrix}, {{"perm", swap}}), 1);
  step.Finish(step.Add("Squeeze", {shuffled, step.List({1})}), layout);
}

}  // namespace

Rules WindowRules() {
  Rules rules{
      {"ChannelShuffle", ChannelShuffle}, {"ConvTranspose", ConvTranspose}, {"PadImage", PadImage},
      {"ResizeNearest", Resize},          {"UpsampleBilinear", Resize},
  };
  for (const std::string suffix : {"", "1D", "2D", "3D"}) {
    rules["Conv" + suffix] = Conv;
    rules["AveragePool" + suffix] = rules["MaxPool" + suffix] = Pool;
  }
  return rules;
}

}  // namespace quantscope::convert::translate::to_onnx
