#include "convert/graph/convolution.h"

#include "convert/graph/channels.h"

namespace quantscope::convert {
namespace {

// The sizes of one group of a Conv on one image, with the channels first.
struct Geometry {
  Geometry(const Node& conv, const Dims& input)
      : input_extents(SpatialExtents(conv.window, input)),
        output_extents(conv.window.OutputExtents(input_extents)),
        runs(conv.window, input_extents, output_extents),
        images(input[0]),
        groups(conv.window.groups),
        channels(conv.columns() / runs.taps()),
        rows(conv.rows() / groups),
        pixels(Product(input_extents)),
        positions(Product(output_extents)) {}

  Dims Shape(int64_t group_channels, std::span<const int64_t> extents) const {
    Dims dims{images, groups * group_channels};
    dims.insert(dims.end(), extents.begin(), extents.end());
    return dims;
  }

  // Calls visit(column, position, element) for each element of a group's input in each patch.
  template <typename Visit>
  void ForEachRead(Visit visit) const {
    for (int64_t channel = 0, column = 0; channel < channels; ++channel) {
      for (int tap = 0; tap < runs.taps(); ++tap, ++column) {
        runs.ForEach(tap, [&, first = channel * pixels](int64_t position, int64_t pixel) {
          visit(column, position, first + pixel);
        });
      }
    }
  }

  std::span<const int64_t> input_extents;
  Dims output_extents;
  TapRuns runs;
  int64_t images, groups, channels, rows, pixels, positions;
};

// The rows of a late image are too short for vectors, so each lane takes a channel instead.
void ConvolveDepthwise(const Node& conv, const Geometry& size, const Tensor& input,
                       const Tensor& result) {
  constexpr int64_t kLanes = 8;
  using Lanes = Eigen::Array<float, kLanes, 1>;
  using Planes = Eigen::Array<float, kLanes, Eigen::Dynamic>;
  Planes in = Planes::Zero(kLanes, size.pixels);
  Planes out = Planes::Zero(kLanes, size.positions);
  Planes taps = Planes::Zero(kLanes, size.runs.taps());
  for (int64_t image = 0; image < size.images; ++image) {
    for (int64_t first = 0; first < size.groups; first += kLanes) {
      const int64_t count = std::min(kLanes, size.groups - first);
      const int64_t plane = image * size.groups + first;
      Lanes bias = Lanes::Zero();
      bias.head(count) = AsArray(conv.bias).segment(first, count);
      taps.topRows(count) = WeightsOf(conv).middleRows(first, count);
      in.topRows(count) = AsMatrix(input, size.pixels).middleRows(plane, count);
      out.colwise() = bias;
      for (int tap = 0; tap < size.runs.taps(); ++tap) {
        size.runs.ForEach(tap, [weight = Lanes(taps.col(tap)), from = in.data(), to = out.data()](
                                   int64_t position, int64_t pixel) {
          Lanes::Map(to + kLanes * position) += weight * Lanes::Map(from + kLanes * pixel);
        });
      }
      for (int64_t lane = 0; lane < count; ++lane)
        AsMatrix(result, size.positions).row(plane + lane) = out.row(lane);
    }
  }
}

Tensor Convolve(const Node& conv, const Tensor& given) {
  const Geometry size(conv, given.dims());
  const Tensor input = ToChannelsFirst(conv.window, given);
  const Tensor result(DataType::kFloat32, size.Shape(size.rows, size.output_extents));
  if (conv.is_depthwise()) {
    ConvolveDepthwise(conv, size, input, result);
    return FromChannelsFirst(conv.window, result);
  }
  const bool unfolds = !conv.window.pointwise();
  Matrix patches = Matrix::Zero(unfolds ? conv.columns() : 0, size.positions);
  for (int64_t block = 0; block < size.images * size.groups; ++block) {
    const int64_t first_row = block % size.groups * size.rows;
    const auto weight = WeightsOf(conv).middleRows(first_row, size.rows);
    const auto in = AsMatrix(input, size.pixels).middleRows(block * size.channels, size.channels);
    auto out = AsMatrix(result, size.positions).middleRows(block * size.rows, size.rows);
    out.colwise() = AsArray(conv.bias).segment(first_row, size.rows).matrix();
    const float* __restrict from = in.data();
    float* __restrict to = patches.data();
    if (unfolds) {
      size.ForEachRead(
          [=, width = size.positions](int64_t column, int64_t position, int64_t element) {
            to[column * width + position] = from[element];
          });
      MultiplyAdd(weight, patches, 1, out);
    } else {
      MultiplyAdd(weight, in, 1, out);
    }
  }
  return FromChannelsFirst(conv.window, result);
}

Tensor ConvolveBackwards(const Node& conv, const Dims& input, const Tensor& given) {
  const Geometry size(conv, input);
  const Tensor gradient = ToChannelsFirst(conv.window, given);
  const Tensor result = Tensor::Zeros(size.Shape(size.channels, size.input_extents));
  Matrix patches(conv.columns(), size.positions);
  for (int64_t block = 0; block < size.images * size.groups; ++block) {
    const auto weight = WeightsOf(conv).middleRows(block % size.groups * size.rows, size.rows);
    const auto out = AsMatrix(gradient, size.positions).middleRows(block * size.rows, size.rows);
    if (size.rows == 1) {
      patches.noalias() = weight.row(0).transpose() * out.row(0);
    } else {
      Multiply(weight.transpose(), out, patches);
    }
    float* __restrict to = result.data<float>() + block * size.channels * size.pixels;
    size.ForEachRead([&](int64_t column, int64_t position, int64_t element) {
      to[element] += patches(column, position);
    });
  }
  return FromChannelsFirst(conv.window, result);
}

// The pixel that a tap reads for an output position, or kNone in the padding.
int64_t PixelAt(const TapRuns& runs, int tap, int64_t position) {
  const auto next = std::ranges::upper_bound(runs[tap], position, {}, &TapRuns::Run::output);
  if (next == runs[tap].begin()) return kNone;
  const auto [output, input, count] = next[-1];
  return position < output + count ? input + (position - output) * runs.step() : kNone;
}

}  // namespace

std::span<const int64_t> SpatialExtents(const Window& window, const Dims& dims) {
  return std::span(dims).subspan(window.channels_last ? 1 : 2, dims.size() - 2);
}

Tensor ToChannelsFirst(const Window& window, const Tensor& tensor) {
  return window.channels_last ? tensor.WithAxisMoved(tensor.rank() - 1, 1) : tensor;
}

Tensor FromChannelsFirst(const Window& window, const Tensor& tensor) {
  return window.channels_last ? tensor.WithAxisMoved(1, tensor.rank() - 1) : tensor;
}

Tensor ApplyMatrix(const Node& node, const Tensor& input) {
  if (node.kind == Kind::kConv) return Convolve(node, input);
  Dims dims = input.dims();
  dims.resize(FirstFlattenedAxis(node, input.rank()));
  dims.push_back(node.rows());
  Tensor result(DataType::kFloat32, std::move(dims));
  auto out = AsMatrix(result, node.rows());
  out.rowwise() = AsArray(node.bias).matrix().transpose();
  MultiplyAdd(AsMatrix(input, node.columns()), WeightsOf(node).transpose(), 1, out);
  return result;
}

Tensor ApplyMatrixBackwards(const Node& node, const Dims& input, const Tensor& gradient) {
  if (node.kind == Kind::kConv) return ConvolveBackwards(node, input, gradient);
  Tensor result(DataType::kFloat32, input);
  Multiply(AsMatrix(gradient, node.rows()), WeightsOf(node), AsMatrix(result, node.columns()));
  return result;
}

int64_t CountPatches(const Node& node, const Tensor& input) {
  if (node.kind == Kind::kFC) return input.size() / node.columns();
  return input.dims()[0] *
         Product(node.window.OutputExtents(SpatialExtents(node.window, input.dims())));
}

void CopyPatches(const Node& node, const Tensor& input, std::span<const int64_t> positions,
                 Eigen::Ref<Matrix> patches) {
  if (node.kind == Kind::kFC) {
    const Tensor rows = input.Reshaped({CountPatches(node, input), node.columns()});
    return CopyResults(rows, 1, positions, patches);
  }
  const Geometry size(node, input.dims());
  const int64_t channels = size.groups * size.channels;
  const int64_t channel_stride = node.window.channels_last ? 1 : size.pixels;
  const int64_t pixel_stride = node.window.channels_last ? channels : 1;
  std::vector<int64_t> offsets(positions.size());
  for (int tap = 0; tap < size.runs.taps(); ++tap) {
    std::ranges::transform(positions, offsets.begin(), [&](int64_t position) -> int64_t {
      const int64_t pixel = PixelAt(size.runs, tap, position % size.positions);
      if (pixel == kNone) return kNone;
      return position / size.positions * channels * size.pixels + pixel * pixel_stride;
    });
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* from = input.data<float>() + channel * channel_stride;
      std::ranges::transform(offsets, patches.row(channel * size.runs.taps() + tap).data(),
                             [&](int64_t offset) { return offset == kNone ? 0 : from[offset]; });
    }
  }
}

void CopyResults(const Tensor& result, int channel_axis, std::span<const int64_t> positions,
                 Eigen::Ref<Matrix> results) {
  const AroundAxis shape(result.dims(), channel_axis);
  std::vector<int64_t> offsets;
  for (const int64_t position : positions) {
    offsets.push_back(position / shape.after * shape.channels * shape.after +
                      position % shape.after);
  }
  for (int64_t channel = 0; channel < shape.channels; ++channel) {
    const float* from = result.data<float>() + channel * shape.after;
    std::ranges::transform(offsets, results.row(channel).data(),
                           [&](int64_t offset) { return from[offset]; });
  }
}

}  // namespace quantscope::convert
