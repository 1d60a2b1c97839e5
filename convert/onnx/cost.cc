#include "convert/onnx/cost.h"

#include <algorithm>

namespace quantscope::convert::onnx {
namespace {

// Nanoseconds for a call, and for each product, input element and output element.
struct Kernel {
  double call = 0;
  double product = 0;
  double input = 0;
  double output = 0;
};

struct Precisions {
  Kernel in_float;
  Kernel in_int8;
};

struct Processor {
  Precisions conv;
  Precisions depthwise;
  Precisions thin_conv;  // Of a few input channels. Its input is counted as patches.
  Precisions fc;
  Precisions matmul;
  double quantize;
};

// `scripts/bench onnx_costs` fitted all these figures to ONNX Runtime 1.24 on a Zen 5 core, once
// held to AVX2 and once not.
constexpr Processor kAvx2{.conv = {{1200, 0.0167, 0.058}, {1500, 0.0082, 0.103, 0.084}},
                          .depthwise = {{3900, 0.0326}, {700, 0.0351, 0.07, 0.07}},
                          .thin_conv = {{3400, 0.0156, 0.076}, {0, 0.0059, 0.167, 0.427}},
                          .fc = {{800, 0.0172}, {1600, 0.0084, 0, 0.095}},
                          .matmul = {{1600, 0.0185}, {2400, 0.0111, 0.007, 0.074}},
                          .quantize = 0.239};
constexpr Processor kVnni{.conv = {{1100, 0.0085, 0.071, 0.006}, {1100, 0.0021, 0.049, 0.037}},
                          .depthwise = {{2600, 0.0164}, {400, 0.0155, 0.038, 0.038}},
                          .thin_conv = {{5300, 0.0074, 0.057, 0.011}, {0, 0.0008, 0.152, 0.398}},
                          .fc = {{800, 0.0089}, {1600, 0.0023, 0.012, 0.106}},
                          .matmul = {{1800, 0.0099}, {2400, 0.0029, 0, 0.105}},
                          .quantize = 0.074};
constexpr double kCall = 1000;
constexpr double kPass = 0.1;  // For each element of a sum, a dequantization or a change of layout.
constexpr double kFunction = 0.3;
constexpr double kPoolTap = 0.02;
// With few rows to multiply, the time goes into reading each byte of the weights from memory.
constexpr double kWeightByte = 0.025;
constexpr int64_t kLeastWideChannels = 8;  // One vector of them.

double PassTime(const Value& value) { return kCall + kPass * value.size(); }

void EstimateProduct(const Graph& graph, const Node& node, const Processor& processor,
                     NodeOptions& options) {
  const Value& input = graph.input(node);
  const double outputs = graph.output(node).size();
  double inputs = input.size();
  double weights = 0;
  double products = 0;
  const Precisions* kernels = &processor.matmul;
  if (node.kind == Kind::kMatMul) {
    inputs += graph.values[node.inputs[1]].size();
    products = outputs * input.dims.back();
  } else {
    weights = node.weight.size();
    products = outputs * node.columns();
    kernels = node.kind == Kind::kFC ? &processor.fc : &processor.conv;
  }
  if (node.kind == Kind::kConv && node.columns() < kLeastWideChannels * node.window.taps()) {
    kernels = node.is_depthwise() ? &processor.depthwise : &processor.thin_conv;
    if (!node.is_depthwise()) inputs = products * node.window.groups / node.rows();
  }
  const auto time = [&](const Kernel& kernel, int weight_bytes) {
    return kernel.call + std::max(kernel.product * products, kWeightByte * weight_bytes * weights) +
           kernel.input * inputs + kernel.output * outputs;
  };
  options.float_time = time(kernels->in_float, sizeof(float));
  options.int8_time = time(kernels->in_int8, sizeof(int8_t));
}

}  // namespace

void EstimateTimes(const Graph& graph, const Node& node, bool vnni, NodeOptions& options) {
  const Value& result = graph.output(node);
  if (node.has_matrix() || node.kind == Kind::kMatMul) {
    EstimateProduct(graph, node, vnni ? kVnni : kAvx2, options);
  } else if (node.is_pool()) {
    const double taps =
        node.window.global ? graph.input(node).size() : result.size() * node.window.taps();
    options.float_time = options.int8_time = kCall + kPoolTap * taps;
  } else {
    const bool is_function = node.kind == Kind::kElementwise || node.kind == Kind::kLayerNorm ||
                             node.kind == Kind::kSoftmax;
    const bool is_free = node.kind == Kind::kReshape || node.kind == Kind::kIdentity;
    options.float_time = options.int8_time = kCall + result.size() * (is_function ? kFunction
                                                                      : is_free   ? 0
                                                                                  : kPass);
  }

  options.transposed_time = options.float_time;
  if (node.kind == Kind::kTranspose) {
    options.transposed_time = 0;
  } else if (node.kind == Kind::kConv || node.is_pool()) {
    // In float these have a blocked layout of their own, and no channels-last form at all.
    options.transposed_time +=
        EstimateTimes(graph.input(node), vnni).transpose + EstimateTimes(result, vnni).transpose;
  }
}

ConversionTimes EstimateTimes(const Value& value, bool vnni) {
  return {
      .transpose = 2 * PassTime(value),  // Out of the blocked layout, and then to channels-last.
      .quantize = kCall + (vnni ? kVnni : kAvx2).quantize * value.size(),
      .dequantize = PassTime(value),
      .rescale = PassTime(value)};
}

}  // namespace quantscope::convert::onnx
