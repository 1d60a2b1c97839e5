#include "convert/passes/gradients.h"

#include "convert/graph/broadcast.h"
#include "convert/graph/channels.h"
#include "convert/graph/convolution.h"

namespace quantscope::convert {
namespace {

// The operand with the rank of the result, lined up as the node broadcasts it.
Tensor Aligned(const Step& step, size_t index) {
  const Tensor& operand = step.inputs[index];
  const int rank = step.outputs[0].rank();
  const bool placed = index == 1 && step.node.axis != kNone;
  Dims dims(placed ? step.node.axis : rank - operand.rank(), 1);
  dims.insert(dims.end(), operand.dims().begin(), operand.dims().end());
  dims.resize(rank, 1);
  return operand.Reshaped(dims);
}

// A forward difference away from zero, which stays within the domain of a root or a logarithm. The
// step is large enough for float32 to resolve, and small enough to keep the error below 1%.
Array Slopes(const Step& step, size_t index, const Runtime& runtime) {
  const auto x = AsArray(step.inputs[index]);
  const float least = std::max(0.05F * x.abs().mean(), 1e-20F);
  std::vector<Tensor> inputs = step.inputs;
  inputs[index] =
      ToTensor(x + (x < 0).select(-4e-3F, Array::Constant(x.size(), 4e-3F)) * x.abs().max(least),
               inputs[index].dims());
  const Tensor steps = ToTensor(AsArray(inputs[index]) - x, Aligned(step, index).dims());
  const Array slopes = (AsArray(runtime.Run(step.node, inputs)[0]) - AsArray(step.outputs[0])) /
                       AsArray(BroadcastTo(steps, step.outputs[0].dims()));
  return slopes.isFinite().select(slopes, 0);
}

Tensor ThroughElementwise(const Step& step, size_t index, const Runtime& runtime) {
  const Dims& dims = step.outputs[0].dims();
  const auto g = AsArray(step.gradients[0]);
  const auto operand = [&](size_t which) { return BroadcastTo(Aligned(step, which), dims); };
  Tensor spread = step.gradients[0];
  const Kind kind = step.node.kind;
  if (kind == Kind::kSub && index == 1) spread = ToTensor(-g, dims);
  if (kind == Kind::kMul) spread = ToTensor(g * AsArray(operand(1 - index)), dims);
  if (kind == Kind::kDiv) {
    spread = ToTensor(g / AsArray(operand(1)), dims);
    if (index == 1) AsArray(spread) *= -AsArray(step.outputs[0]);
  }
  if (kind == Kind::kElementwise) spread = ToTensor(g * Slopes(step, index, runtime), dims);
  return SumTo(spread, Aligned(step, index).dims());
}

// Float32 holds whole numbers up to 2^24, so longer tensors are numbered a stretch at a time.
Tensor ThroughMove(const Step& step, size_t index, const Runtime& runtime) {
  constexpr int64_t kStretch = (1 << 24) - 1;
  const Tensor result = Tensor::Zeros(step.inputs[index].dims());
  if (index >= step.node.data_inputs) return result;
  std::vector<Tensor> inputs = step.inputs;
  inputs[index] = Tensor::Zeros(result.dims());
  const std::vector<Tensor> blank = runtime.Run(step.node, inputs);
  for (int64_t first = 0; first < result.size(); first += kStretch) {
    inputs[index] = Tensor::Zeros(result.dims());
    const int64_t count = std::min(kStretch, result.size() - first);
    for (int64_t i = 0; i < count; ++i)
      inputs[index].data<float>()[first + i] = static_cast<float>(i + 1);
    const std::vector<Tensor> moved = runtime.Run(step.node, inputs);
    for (size_t output = 0; output < step.gradients.size(); ++output) {
      if (!step.gradients[output].defined()) continue;
      const float* gradient = step.gradients[output].data<float>();
      const float* unmoved = blank[output].data<float>();
      for (const float number : moved[output].floats()) {
        // Elements from elsewhere are the same in both runs.
        const float source = number - *unmoved++;
        if (source >= 1 && source <= count)
          result.data<float>()[first + static_cast<int64_t>(source) - 1] += *gradient;
        ++gradient;
      }
    }
  }
  return result;
}

Tensor ThroughPool(const Step& step) {
  const Window& window = step.node.window;
  const TapRuns runs(window, SpatialExtents(window, step.inputs[0].dims()),
                     SpatialExtents(window, step.outputs[0].dims()));
  const Tensor input = ToChannelsFirst(window, step.inputs[0]);
  const Tensor output = ToChannelsFirst(window, step.outputs[0]);
  const Tensor gradient = ToChannelsFirst(window, step.gradients[0]).Clone();
  const Tensor result = Tensor::Zeros(input.dims());
  const int64_t pixels = AroundAxis(input.dims(), 1).after;
  const int64_t positions = AroundAxis(output.dims(), 1).after;
  Array sizes = Array::Constant(positions, window.counts_padding ? runs.taps() : 0);
  for (int tap = 0; tap < runs.taps() && !window.counts_padding; ++tap) {
    runs.ForEach(tap, [&](int64_t position, int64_t) { ++sizes[position]; });
  }
  for (int64_t plane = 0; plane * pixels < input.size(); ++plane) {
    const float* x = input.data<float>() + plane * pixels;
    const float* y = output.data<float>() + plane * positions;
    float* g = gradient.data<float>() + plane * positions;
    float* to = result.data<float>() + plane * pixels;
    for (int tap = 0; tap < runs.taps(); ++tap) {
      if (step.node.kind == Kind::kAveragePool) {
        runs.ForEach(tap, [&](int64_t at, int64_t pixel) { to[pixel] += g[at] / sizes[at]; });
      } else {  // Of equal maxima, the first takes it all.
        runs.ForEach(tap, [&](int64_t at, int64_t pixel) {
          if (x[pixel] == y[at]) to[pixel] += std::exchange(g[at], 0);
        });
      }
    }
  }
  return FromChannelsFirst(window, result);
}

// With n the normalised input and h = weight * g, it is (h - mean h - n mean(h n)) / deviation.
Tensor ThroughLayerNorm(const Step& step) {
  const Node& node = step.node;
  Tensor result(DataType::kFloat32, step.inputs[0].dims());
  for (int64_t row = 0; row * node.rows() < result.size(); ++row) {
    const auto of = [&](const Tensor& tensor) {
      return AsArray(tensor).segment(row * node.rows(), node.rows());
    };
    const Array centred = of(step.inputs[0]) - of(step.inputs[0]).mean();
    const float deviation = std::sqrt(centred.square().mean() + node.epsilon);
    const Array h = of(step.gradients[0]) * AsArray(node.weight);
    AsArray(result).segment(row * node.rows(), node.rows()) =
        (h - h.mean() - centred * ((h * centred).mean() / deviation / deviation)) / deviation;
  }
  return result;
}

Dims WithAxesReduced(const Step& step) {
  Dims dims = step.inputs[0].dims();
  for (const int axis : step.node.axes) dims[axis] = 1;
  return dims;
}

Tensor ThroughSoftmax(const Step& step) {
  const Dims& dims = step.inputs[0].dims();
  const auto total = [&](const Tensor& terms) {
    return BroadcastTo(SumTo(terms, WithAxesReduced(step)), dims);
  };
  const auto y = AsArray(step.outputs[0]);
  const auto g = AsArray(step.gradients[0]);
  if (step.node.kind == Kind::kLogSoftmax)
    return ToTensor(g - y.exp() * AsArray(total(step.gradients[0])), dims);
  return ToTensor(y * (g - AsArray(total(ToTensor(g * y, dims)))), dims);
}

Tensor ThroughReduction(const Step& step) {
  const Tensor& gradient = step.gradients[0];
  const float share = step.node.kind == Kind::kReduceMean
                          ? static_cast<float>(gradient.size()) / step.inputs[0].size()
                          : 1;
  return BroadcastTo(ToTensor(AsArray(gradient) * share, WithAxesReduced(step)),
                     step.inputs[0].dims());
}

// For Y = A B, the gradients are G B' and A' G.
Tensor ThroughMatMul(const Step& step, size_t index) {
  const Dims& dims = step.outputs[0].dims();
  const auto stacked = [&](size_t which) {
    Dims own = Aligned(step, which).dims();
    std::copy(dims.begin(), dims.end() - 2, own.begin());
    return own;
  };
  const auto matrix = [](const Tensor& tensor, int64_t item) {
    const int64_t rows = tensor.dims().end()[-2];
    return Eigen::Map<Matrix>(tensor.data<float>() + item * rows * tensor.dims().back(), rows,
                              tensor.dims().back());
  };
  const auto is_transposed = [&](size_t which) {
    return std::ranges::contains(step.node.axes, which);
  };
  const auto flipped = [](const Eigen::Map<Matrix>& m, bool flip) {
    return flip ? Operand(m.transpose()) : Operand(m);
  };
  const Tensor other = BroadcastTo(Aligned(step, 1 - index), stacked(1 - index));
  const Tensor result(DataType::kFloat32, stacked(index));
  // An input that the node transposes needs the transposed product, which swaps the factors.
  const bool swaps = is_transposed(index);
  for (int64_t item = 0; item < Product(std::span(dims).first(dims.size() - 2)); ++item) {
    const Operand g = flipped(matrix(step.gradients[0], item), swaps);
    const Operand factor = flipped(matrix(other, item), is_transposed(1 - index) == swaps);
    auto out = matrix(result, item);
    (index == 0) != swaps ? Multiply(g, factor, out) : Multiply(factor, g, out);
  }
  return SumTo(result, Aligned(step, index).dims());
}

// Undefined if there is no rule.
Tensor GradientOf(const Step& step, size_t index, const Runtime& runtime) {
  const Node& node = step.node;
  const Tensor& gradient = step.gradients[0];
  if (node.kind == Kind::kMove || node.kind == Kind::kConcat)
    return ThroughMove(step, index, runtime);
  if (!gradient.defined()) return {};
  if (node.is_elementwise() || node.kind == Kind::kSum)
    return ThroughElementwise(step, index, runtime);
  if (node.kind == Kind::kMatMul) return ThroughMatMul(step, index);
  if (index > 0) return {};
  switch (node.kind) {
    case Kind::kConv:
    case Kind::kFC:
      return ApplyMatrixBackwards(node, step.inputs[0].dims(), gradient);
    case Kind::kAffine:
      return ScaleChannels(gradient, node.axis == kLastAxis ? gradient.rank() - 1 : node.axis,
                           AsArray(node.weight), Array::Zero(node.rows()));
    case Kind::kLayerNorm:
      return ThroughLayerNorm(step);
    case Kind::kMaxPool:
    case Kind::kAveragePool:
      return ThroughPool(step);
    case Kind::kClamp:
    case Kind::kIdentity:
    case Kind::kReshape:
      return gradient;
    case Kind::kTranspose: {
      std::vector<int> inverse(node.axes.size());
      for (int axis = 0; axis < std::ssize(inverse); ++axis) inverse[node.axes[axis]] = axis;
      return gradient.Permuted(inverse);
    }
    case Kind::kSoftmax:
    case Kind::kLogSoftmax:
      return ThroughSoftmax(step);
    case Kind::kReduceSum:
    case Kind::kReduceMean:
      return ThroughReduction(step);
    default:
      return {};
  }
}

}  // namespace

std::optional<std::vector<Tensor>> GradientsOf(const Step& step, const Runtime& runtime) {
  std::vector<Tensor> gradients(step.inputs.size());
  for (size_t index = 0; index < gradients.size(); ++index) {
    if (!step.wanted[index]) continue;
    const Tensor gradient = GradientOf(step, index, runtime);
    if (!gradient.defined()) return std::nullopt;
    gradients[index] = gradient.Reshaped(step.inputs[index].dims());
  }
  return gradients;
}

Tensor GradientBeforeClamp(const Tensor& gradient, const Tensor& output, Interval clamp) {
  const auto y = AsArray(output);
  const auto inside = y > static_cast<float>(clamp.low) && y < static_cast<float>(clamp.high);
  return ToTensor(inside.select(AsArray(gradient), 0), gradient.dims());
}

}  // namespace quantscope::convert
