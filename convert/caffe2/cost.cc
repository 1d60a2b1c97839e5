#include "convert/caffe2/cost.h"

#include <algorithm>

#include "convert/caffe2/engine.h"

namespace quantscope::convert::c2 {
namespace {

constexpr double kCall = 300;
constexpr double kOpenMpRegion = 4000;  // DNNLOWP opens them even on one thread.
constexpr double kFloatPass = 0.07;     // For each element.

// Times for the float node in each layout, whichever the user gave.
struct ByLayout {
  double channels_first;
  double channels_last;
  double int8;
};

double RoundUp(double number, double multiple) { return std::ceil(number / multiple) * multiple; }

struct ConvSize {
  ConvSize(const Graph& graph, const Node& conv)
      : images(graph.output(conv).dims[0]),
        groups(conv.window.groups),
        rows(conv.rows()),
        columns(conv.columns()),
        outputs(graph.output(conv).size()),
        positions(outputs / rows),
        reads(positions * groups * columns),
        copies(conv.window.pointwise() ? 0 : positions * groups * conv.window.taps()) {}

  double images, groups, rows, columns, outputs, positions;
  double reads;   // Elements of all the patches.
  double copies;  // Runs of channels that im2col moves.
};

double Int8ConvCost(const Graph& graph, const Node& conv, const ConvSize& size) {
  constexpr double kSetup = 3 * kOpenMpRegion;
  switch (KernelFor(graph, conv)) {
    case ConvKernel::kDepthwise:
      return kSetup + 0.033 * conv.window.taps() * size.positions * RoundUp(size.rows, 32);
    case ConvKernel::kFewChannels:
      return kSetup + size.outputs * (0.2 + 0.0029 * size.columns);
    case ConvKernel::kGemm:
      break;
  }
  const Window& window = conv.window;
  // FBGEMM has special code for the first layer of a ResNet.
  const bool is_stem = graph.input(conv).channels() == 3 && window.kernel == std::vector{7, 7} &&
                       AllEqual(window.strides, 2) && AllEqual(window.pads, 3);
  const double copy = !AllEqual(window.dilations, 1) ? 2.5 : is_stem ? 0.4 : 5.8;
  const double products = RoundUp(size.columns, 4) * RoundUp(size.rows / size.groups, 16);
  return kSetup + size.positions * size.groups * (5 + 0.0017 * products) + 0.086 * size.outputs +
         0.021 * size.reads + copy * size.copies;
}

ByLayout ConvCost(const Graph& graph, const Node& conv) {
  const ConvSize size(graph, conv);
  const double calls = 800 + 40 * size.images * size.groups;
  const double products = size.outputs * size.columns;
  const double weights = size.images * size.rows * size.columns;
  const bool copies = size.copies > 0;
  return {calls + 0.0146 * products + 0.127 * size.outputs + 0.31 * weights +
              (copies ? 0.47 : 0.068) * size.reads,
          calls + 0.0163 * products + 0.052 * size.outputs + 0.054 * weights +
              (copies ? 0.17 : 0.133) * size.reads + 1.35 * size.copies +
              5.1 * size.positions * size.groups,
          Int8ConvCost(graph, conv, size)};
}

ByLayout FCCost(const Graph& graph, const Node& fc) {
  const double rows = fc.rows();
  const double columns = fc.columns();
  const double items = graph.output(fc).size() / rows;
  const double in_float =
      400 + 0.035 * rows * columns + items * (5.2 + rows * (0.073 + 0.02 * columns));
  return {in_float, in_float,
          500 + 0.0035 * rows * columns +
              items * (6.9 + 0.1 * rows + columns * (0.028 + 0.0012 * RoundUp(rows, 16)))};
}

// For one position, in a loop over channels that finishes its last vector one value at a time.
double ChannelLoop(int64_t channels, int64_t lanes, double vector, double scalar) {
  return vector * (channels - channels % lanes) + scalar * (channels % lanes);
}

ByLayout PoolCost(const Graph& graph, const Node& pool) {
  const int64_t channels = graph.input(pool).channels();
  const bool global = pool.window.global;
  const double reads =
      global ? graph.input(pool).size() : graph.output(pool).size() * pool.window.taps();
  const double visits = reads / channels;
  const double int8 = pool.kind == Kind::kMaxPool ? ChannelLoop(channels, 32, 0.012, 0.35)
                                                  : ChannelLoop(channels, 8, 0.055, 0.4);
  return {kCall + (global ? 0.055 : 0.35) * reads,
          kCall + visits * (0.07 * channels + (global ? 13 : 1.5)), kOpenMpRegion + visits * int8};
}

ByLayout KindCost(const Graph& graph, const Node& node) {
  const Value& result = graph.output(node);
  const double size = result.size();
  const double pass = kCall + kFloatPass * size;
  const double operands = node.inputs.size();
  switch (node.kind) {
    case Kind::kConv:
      return ConvCost(graph, node);
    case Kind::kFC:
      return FCCost(graph, node);
    case Kind::kMaxPool:
    case Kind::kAveragePool:
      return PoolCost(graph, node);
    case Kind::kAffine:
      return {pass, kCall + 0.12 * size,
              kCall + size / result.channels() * ChannelLoop(result.channels(), 8, 0.12, 1.2)};
    case Kind::kClamp:
      return {pass, pass, kOpenMpRegion + 0.017 * size};
    case Kind::kSum:  // Only two operands are vectorised in int8.
      return {pass * (operands - 1), pass * (operands - 1),
              kOpenMpRegion + size * (operands == 2 ? 0.12 : 2 * operands)};
    case Kind::kConcat: {
      const double runs =
          node.axis == result.channel_axis ? 3 * operands * size / result.channels() : 0;
      return {pass, pass + runs, kCall + 0.012 * size + runs};
    }
    default:
      break;
  }
  // A gate of one number for each image and channel has fast code only channels-first.
  const bool gated =
      node.is_elementwise() && std::ranges::any_of(node.inputs, [&](ValueId id) {
        return !graph.values[id].is_constant && graph.values[id].size() < result.size();
      });
  return {pass, gated ? kCall + 4 * size : pass, pass};
}

}  // namespace

void EstimateTimes(const Graph& graph, const Node& node, NodeOptions& options) {
  if (node.outputs.empty()) return;
  const Value& result = graph.output(node);
  if (node.kind == Kind::kTranspose && options.transposable.any()) {
    options.float_time =
        (graph.TypeOf(node) == "Transpose" ? 3 : 1) * EstimateTimes(result).transpose;
    options.transposed_time = kCall;
    return;
  }
  const ByLayout cost = KindCost(graph, node);
  const bool fused = node.kind != Kind::kClamp && node.clamp != kUnbounded;
  const double clamp = fused ? kCall + kFloatPass * result.size() : 0;
  options.float_time = (result.channel_axis > 1 ? cost.channels_last : cost.channels_first) + clamp;
  options.transposed_time = cost.channels_last + clamp;
  options.int8_time = cost.int8;
}

ConversionTimes EstimateTimes(const Value& value) {
  const double size = value.size();
  return {.transpose = kCall + 0.8 * size,
          .quantize = kOpenMpRegion + 0.09 * size,
          .dequantize = kCall + kFloatPass * size,
          .rescale = kCall + kFloatPass * size};
}

}  // namespace quantscope::convert::c2
