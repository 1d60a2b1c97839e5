#include "convert/caffe2/engine.h"

#include <algorithm>

#include "convert/graph/layout.h"

namespace quantscope::convert::c2 {
namespace {

// The engine picks its special kernels by looser rules than they need, and then crashes or
// returns garbage.
bool MisleadsEngine(const Graph& graph, const Node& conv) {
  const int64_t channels = graph.input(conv).channels();
  switch (KernelFor(graph, conv)) {
    case ConvKernel::kDepthwise:
      return graph.output(conv).channels() != channels;
    case ConvKernel::kFewChannels:
      return !AllEqual(conv.window.dilations, 1) || channels % 16 != 0 || conv.window.rank() == 3;
    case ConvKernel::kGemm:
      break;
  }
  return false;
}

}  // namespace

ConvKernel KernelFor(const Graph& graph, const Node& conv) {
  const Window& window = conv.window;
  if (window.rank() < 2 || !AllEqual(window.kernel, 3) || !AllEqual(window.pads, 1) ||
      std::ranges::max(window.strides) > 2) {
    return ConvKernel::kGemm;
  }
  const int64_t channels = graph.input(conv).channels();
  const int64_t width = channels / window.groups;
  const bool even_strides = window.strides.back() == window.strides[window.rank() - 2];
  if (width == 1 && channels % 8 == 0 && AllEqual(window.dilations, 1) &&
      (even_strides || window.rank() == 3)) {
    return ConvKernel::kDepthwise;
  }
  const bool narrow = width == 2 || width == 4 || width == 8 || width == 16;
  return narrow && even_strides && graph.output(conv).channels() == channels
             ? ConvKernel::kFewChannels
             : ConvKernel::kGemm;
}

std::string Obstacle(const Graph& graph, const Node& node) {
  bool supported = false;
  switch (node.kind) {
    case Kind::kConv:
      if (node.window.padding != Window::Padding::kGiven)
        return "its padding depends on the input's size";
      return MisleadsEngine(graph, node) ? "the int8 engine miscomputes this shape" : "";
    case Kind::kAffine:
      supported = graph.input(node).fixed_rank && graph.input(node).rank() >= 3;
      break;
    case Kind::kClamp:
      supported = node.clamp == kRelu;
      break;
    case Kind::kMaxPool:
    case Kind::kAveragePool:
      supported = graph.input(node).fixed_rank && node.window.rank() == 2 &&
                  !(node.window.counts_padding && (node.window.padded() || node.window.rounds_up));
      break;
    case Kind::kSum:
    case Kind::kConcat:
      supported = node.inputs.size() >= 2;
      break;
    default:
      supported = node.kind == Kind::kFC;
  }
  return supported ? "" : "no int8 form";
}

std::vector<WeightRule> WeightRules(const Graph& graph, const Node& node, bool vnni_only) {
  using enum WeightRule::Scales;
  // The depthwise kernel adds in 16 bits even with VNNI.
  const bool saturates =
      !vnni_only || (node.kind == Kind::kConv && KernelFor(graph, node) == ConvKernel::kDepthwise);
  std::vector<WeightRule> rules{{.scales = kPerLayer}};
  if (saturates)
    LimitNeighbours(ArrangedColumns(graph, node, RunsChannelsLast(graph, node)), rules[0]);
  if ((node.kind == Kind::kFC ? node.rows() : node.window.groups) > 1) {
    rules.push_back({.scales = node.kind == Kind::kFC ? kPerRow : kPerGroup,
                     .bits = saturates ? 7 : 8,
                     .spans_extremes = true,
                     .least_scale = kLeastScale});
  }
  return rules;
}

}  // namespace quantscope::convert::c2
