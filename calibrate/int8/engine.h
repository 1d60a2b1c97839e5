// What Caffe2's int8 engine, DNNLOWP over FBGEMM, can and cannot do.
#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// Without VNNI, and in the depthwise kernel always, neighbouring products of a level up to 255
// and a weight are added in 16 bits. Nothing saturates as long as the weights at positions 2i and
// 2i + 1 of a row add up to at most this much on either side of zero.
inline constexpr int kPairLimit = 128;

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

// Why the node cannot run in int8, if it cannot.
std::optional<std::string> Obstacle(const Graph& graph, const Node& node);

}  // namespace quantscope::int8
