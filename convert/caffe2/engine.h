// What Caffe2's int8 engine, DNNLOWP over FBGEMM, can and cannot do.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "convert/graph/graph.h"

namespace quantscope::convert::c2 {

// The least scale that the engine chooses, which it does for float weights and for the output of
// an operator with a fused Relu.
inline constexpr float kLeastScale = 6.1e-5F;

// A fused Relu derives its scale anew from the top of its range. This is the scale, at most a
// rounding away, that comes through unchanged.
inline float StableScale(float scale) {
  const float derived = scale * 255 / 255;
  return derived == scale || !std::isfinite(derived) ? scale : StableScale(derived);
}

enum class ConvKernel {
  kDepthwise,    // 3x3.
  kFewChannels,  // 3x3, with 2 to 16 channels in each group.
  kGemm,
};

ConvKernel KernelFor(const Graph& graph, const Node& conv);

// Why the node cannot run in int8, or nothing if it can.
std::string Obstacle(const Graph& graph, const Node& node);

// One symmetric scale for the whole layer gives nearly 8 bits. A scale for each Conv group or FC
// row must be the engine's own, which spans the extremes, and so is safe only at 7 bits.
std::vector<WeightRule> WeightRules(const Graph& graph, const Node& node, bool vnni_only);

}  // namespace quantscope::convert::c2
