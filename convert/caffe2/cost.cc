#include "convert/caffe2/cost.h"

#include <algorithm>

#include "convert/caffe2/engine.h"
#include "convert/caffe2/rates.h"

namespace quantscope::convert::c2 {
namespace {

Amount operator*(double units, const Rate& rate) { return {&rate, units}; }

Work Passes(double count, const Value& value) {
  return {count * rate::kCall, count * value.size() * rate::kPass};
}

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

Work Int8ConvWork(const Graph& graph, const Node& conv, const ConvSize& size) {
  const Amount setup = 3 * rate::kRegion;  // DNNLOWP opens them even on one thread.
  const Window& window = conv.window;
  switch (KernelFor(graph, conv)) {
    case ConvKernel::kDepthwise:
      return {setup,
              window.taps() * size.positions * RoundUp(size.rows, 32) * rate::kDepthwiseProduct};
    case ConvKernel::kFewChannels:
      return {setup, size.outputs * rate::kThinOutput,
              size.outputs * size.columns * rate::kThinProduct};
    case ConvKernel::kGemm:
      break;
  }
  // FBGEMM has special code for the first layer of a ResNet.
  const bool is_stem = graph.input(conv).channels() == 3 && window.kernel == std::vector{7, 7} &&
                       AllEqual(window.strides, 2) && AllEqual(window.pads, 3);
  const Rate& copy = !AllEqual(window.dilations, 1) ? rate::kDilatedRun
                     : is_stem                      ? rate::kStemRun
                                                    : rate::kInt8Run;
  const double visits = size.positions * size.groups;
  const double products = visits * RoundUp(size.columns, 4) * RoundUp(size.rows / size.groups, 16);
  return {setup,
          visits * rate::kInt8Position,
          products * rate::kInt8Product,
          size.outputs * rate::kInt8Output,
          size.reads * rate::kInt8Read,
          size.copies * copy};
}

NodeWork ConvWork(const Graph& graph, const Node& conv) {
  const ConvSize size(graph, conv);
  const Amount call = 1 * rate::kConvCall;
  const Amount groups = size.images * size.groups * rate::kConvGroup;
  const double products = size.outputs * size.columns;
  const double weights = size.images * size.rows * size.columns;
  const bool copies = size.copies > 0;
  return {
      {call, groups, products * rate::kFirstProduct, size.outputs * rate::kFirstOutput,
       weights * rate::kFirstWeight, size.reads * (copies ? rate::kFirstCopied : rate::kFirstRead)},
      {call, groups, products * rate::kLastProduct, size.outputs * rate::kLastOutput,
       weights * rate::kLastWeight, size.reads * (copies ? rate::kLastCopied : rate::kLastRead),
       size.copies * rate::kLastRun, size.positions * size.groups * rate::kLastPosition},
      Int8ConvWork(graph, conv, size)};
}

NodeWork FCWork(const Graph& graph, const Node& fc) {
  const double weights = fc.weight.size();
  const double outputs = graph.output(fc).size();
  const double items = outputs / fc.rows();
  const double inputs = items * fc.columns();
  const Work in_float{1 * rate::kFCCall, weights * rate::kFCWeight, items * rate::kFCItem,
                      outputs * rate::kFCOutput, items * weights * rate::kFCProduct};
  return {in_float,
          in_float,
          {1 * rate::kInt8FCCall, weights * rate::kInt8FCWeight, items * rate::kInt8FCItem,
           outputs * rate::kInt8FCOutput, inputs * rate::kInt8FCInput,
           inputs * RoundUp(fc.rows(), 16) * rate::kInt8FCProduct}};
}

// A loop over channels that finishes its last vector one value at a time.
Work ChannelLoop(Amount setup, double visits, int64_t channels, int64_t lanes, const Rate& vector,
                 const Rate& scalar) {
  return {setup, visits * (channels - channels % lanes) * vector,
          visits * (channels % lanes) * scalar};
}

NodeWork PoolWork(const Graph& graph, const Node& pool) {
  const int64_t channels = graph.input(pool).channels();
  const bool global = pool.window.global;
  const double reads =
      global ? graph.input(pool).size() : graph.output(pool).size() * pool.window.taps();
  const double visits = reads / channels;
  const Amount region = 1 * rate::kRegion;
  return {{1 * rate::kCall, reads * (global ? rate::kGlobalRead : rate::kPoolRead)},
          {1 * rate::kCall, reads * rate::kPass,
           visits * (global ? rate::kGlobalVisit : rate::kPoolVisit)},
          pool.kind == Kind::kMaxPool
              ? ChannelLoop(region, visits, channels, 32, rate::kMaxVector, rate::kMaxScalar)
              : ChannelLoop(region, visits, channels, 8, rate::kMeanVector, rate::kMeanScalar)};
}

}  // namespace

NodeWork WorkOf(const Graph& graph, const Node& node) {
  const Value& result = graph.output(node);
  const double size = result.size();
  const double operands = node.inputs.size();
  const Work pass = Passes(1, result);
  const Amount call = 1 * rate::kCall;
  switch (node.kind) {
    case Kind::kConv:
      return ConvWork(graph, node);
    case Kind::kFC:
      return FCWork(graph, node);
    case Kind::kMaxPool:
    case Kind::kAveragePool:
      return PoolWork(graph, node);
    case Kind::kAffine:
      return {pass,
              {call, size * rate::kAffine},
              ChannelLoop(call, size / result.channels(), result.channels(), 8, rate::kAffineVector,
                          rate::kAffineScalar)};
    case Kind::kClamp:
      return {pass, pass, {1 * rate::kRegion, size * rate::kInt8Clamp}};
    case Kind::kSum:  // Only two operands are vectorised in int8.
      return {Passes(operands - 1, result),
              Passes(operands - 1, result),
              {1 * rate::kRegion,
               operands == 2 ? size * rate::kInt8Pair : size * operands * rate::kInt8Term}};
    case Kind::kConcat: {
      const Amount runs =
          (node.axis == result.channel_axis ? operands * size / result.channels() : 0) *
          rate::kConcatRun;
      return {pass, {call, size * rate::kPass, runs}, {call, size * rate::kInt8Copy, runs}};
    }
    default:
      break;
  }
  // A gate of one number for each image and channel has fast code only channels-first.
  const bool gated =
      node.is_elementwise() && std::ranges::any_of(node.inputs, [&](ValueId id) {
        return !graph.values[id].is_constant && graph.values[id].size() < result.size();
      });
  return {pass, gated ? Work{call, size * rate::kGate} : pass, pass};
}

ConversionWork WorkOf(const Value& value) {
  const double size = value.size();
  return {{1 * rate::kCall, size * rate::kTranspose},
          {1 * rate::kRegion, size * rate::kQuantize},
          Passes(1, value)};
}

double TimeOf(const Work& work, Processor processor) {
  double time = 0;
  for (const auto& [rate, units] : work) time += units * rate->*processor;
  return time;
}

void EstimateTimes(const Graph& graph, const Node& node, Processor processor,
                   NodeOptions& options) {
  if (node.outputs.empty()) return;
  const Value& result = graph.output(node);
  const ConversionTimes passes = EstimateTimes(result, processor);
  if (node.kind == Kind::kTranspose && options.transposable.any()) {
    options.float_time = (graph.TypeOf(node) == "Transpose" ? 3 : 1) * passes.transpose;
    options.transposed_time = rate::kCall.*processor;
    return;
  }
  const NodeWork work = WorkOf(graph, node);
  const bool fused = node.kind != Kind::kClamp && node.clamp != kUnbounded;
  const double clamp = fused ? passes.rescale : 0;
  options.float_time =
      TimeOf(result.channel_axis > 1 ? work.channels_last : work.channels_first, processor) + clamp;
  options.transposed_time = TimeOf(work.channels_last, processor) + clamp;
  options.int8_time = TimeOf(work.int8, processor);
}

ConversionTimes EstimateTimes(const Value& value, Processor processor) {
  const auto [transpose, quantize, pass] = WorkOf(value);
  return {TimeOf(transpose, processor), TimeOf(quantize, processor), TimeOf(pass, processor),
          TimeOf(pass, processor)};
}

}  // namespace quantscope::convert::c2
