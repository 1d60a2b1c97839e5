#include "calibrate/int8/cost.h"

#include "calibrate/int8/engine.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/operators.h"
#include "calibrate/int8/traits.h"

namespace quantscope::int8 {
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
        rows(conv.weight.size(0)),
        columns(conv.weight.size(1)),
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
  const double rows = fc.weight.size(0);
  const double columns = fc.weight.size(1);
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
  const bool global = Get(pool.op, "global_pooling", 0) != 0;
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
    case Kind::kOther:
      break;
  }
  // A gate of one number for each image and channel has fast code only channels-first.
  const bool gated =
      TraitsOf(node.op.type()).elementwise && std::ranges::any_of(node.inputs, [&](ValueId id) {
        return !graph.values[id].is_constant && graph.values[id].size() < result.size();
      });
  return {pass, gated ? kCall + 4 * size : pass, pass};
}

}  // namespace

NodeCost CostOf(const Graph& graph, const Node& node) {
  if (node.outputs.empty()) return {kCall, kCall, kCall};
  const Sides sides = TransposableSides(graph, node);
  if (node.kind == Kind::kOther && sides.inputs != sides.outputs) {
    const double slowdown = node.op.type() == "Transpose" ? 3 : 1;
    return {.as_given = slowdown * TransposeCost(graph.output(node)), .transposed = kCall};
  }
  const ByLayout cost = KindCost(graph, node);
  const bool fused = node.kind != Kind::kClamp && node.clamp != kUnbounded;
  const double clamp = fused ? kCall + kFloatPass * graph.output(node).size() : 0;
  const bool given_last = graph.output(node).channel_axis > 1;
  return {(given_last ? cost.channels_last : cost.channels_first) + clamp,
          cost.channels_last + clamp, cost.int8};
}

double TransposeCost(const Value& value) { return kCall + 0.8 * value.size(); }
double QuantizeCost(const Value& value) { return kOpenMpRegion + 0.09 * value.size(); }
double DequantizeCost(const Value& value) { return kCall + kFloatPass * value.size(); }

}  // namespace quantscope::int8
