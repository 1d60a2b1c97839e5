// Carries a gradient backwards through one node, with no help from a training framework.
//
// For a node y = f(x) and a gradient g for y, the gradient for x is J' g, where J is the Jacobian
// of f. Two rules serve whole families by running the user's own operator:
//
// - An elementwise function has a diagonal J, which a finite difference gives.
// - An operator that only moves elements is run on their indices, which shows where each went.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "convert/graph/graph.h"
#include "convert/runtime.h"

namespace quantscope::convert {

// One node as it ran.
struct Step {
  const Node& node;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> gradients;  // For the outputs before the clamp; undefined where zero.
  std::vector<bool> wanted;       // The inputs that need a gradient. They are float.
};

// The gradients for the wanted inputs, or nothing if the node has no rule.
std::optional<std::vector<Tensor>> GradientsOf(const Step& step, const Runtime& runtime);

// The gradient for a result before its clamp: zero wherever the clamped `output` is at a bound.
Tensor GradientBeforeClamp(const Tensor& gradient, const Tensor& output, Interval clamp);

}  // namespace quantscope::convert
