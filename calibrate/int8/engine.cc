#include "calibrate/int8/engine.h"

#include "calibrate/int8/aten.h"
#include "calibrate/int8/operators.h"

namespace quantscope::int8 {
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

std::optional<std::string> Obstacle(const Graph& graph, const Node& node) {
  if (graph.TouchesFrozen(node)) return "its blobs are used by name in a subnet or across runs";
  if (node.weight.defined() &&
      !std::isfinite((node.weight.sum() + node.bias.sum()).item<float>())) {
    return "its weights are not finite";
  }
  bool supported = true;
  switch (node.kind) {
    case Kind::kConv:
      if (node.window.legacy_pad != 0) return "its padding depends on the input's size";
      if (MisleadsEngine(graph, node)) return "the int8 engine miscomputes this shape";
      break;
    case Kind::kAffine:
      supported = graph.input(node).rank() >= 3;
      break;
    case Kind::kClamp:
      supported = node.clamp == kRelu;
      break;
    case Kind::kMaxPool:
    case Kind::kAveragePool:
      supported = node.window.rank() == 2 &&
                  (Get(node.op, "count_include_pad", 0) == 0 ||
                   (AllEqual(node.window.pads, 0) && node.window.legacy_pad == 0));
      break;
    case Kind::kSum:
    case Kind::kConcat:
      supported = node.inputs.size() >= 2;
      break;
    case Kind::kFC:
      break;
    case Kind::kOther:
      supported = false;
  }
  if (!supported) return "no int8 form";
  return std::nullopt;
}

}  // namespace quantscope::int8
