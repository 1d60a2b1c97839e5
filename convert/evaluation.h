// Runs a graph in float on one batch, a node at a time, so that a pass can look between them.
//
// Layers whose weights the passes change are computed here. All other nodes are still the user's
// own operators, and go to the runtime.
#pragma once

#include <span>
#include <vector>

#include "convert/graph/batch.h"
#include "convert/graph/graph.h"
#include "convert/runtime.h"

namespace quantscope::convert {

// The node's outputs, before its clamp.
std::vector<Tensor> Compute(const Runtime& runtime, const Node& node,
                            std::span<const Tensor> inputs);

Tensor Clamped(const Tensor& tensor, Interval bounds);

// Several evaluations of one graph may run at the same time.
class Evaluation {
 public:
  Evaluation(const Graph& graph, const Runtime& runtime, const Batch& batch);

  const Tensor& operator[](ValueId value) const;
  std::vector<Tensor> InputsOf(const Node& node) const;

  // Takes `results` as the node's outputs, and clamps them.
  void Store(const Node& node, std::vector<Tensor> results);
  void Run(const Node& node) { Store(node, Compute(runtime_, node, InputsOf(node))); }
  // Frees the node's inputs, unless a later node or the user needs them.
  void Release(const Node& node);

  // Runs all the nodes, and shows each input and result to `visit(value, tensor)`. With `keep`, it
  // releases nothing.
  template <typename Visit>
  void RunAll(Visit visit, bool keep = false) {
    for (const ValueId value : graph_.inputs) visit(value, tensors_[value]);
    for (const Node& node : graph_.nodes) {
      Run(node);
      for (const ValueId value : node.outputs) visit(value, tensors_[value]);
      if (!keep) Release(node);
    }
  }

  std::vector<Tensor> Outputs() const;

 private:
  const Graph& graph_;
  const Runtime& runtime_;
  std::vector<Tensor> tensors_;
  std::vector<int> reads_left_;
};

// Runs the graph once to learn each value's type and shape.
void RecordShapes(Graph& graph, const Runtime& runtime, const Batch& typical);

// Runs the pure nodes that depend on no input, and moves them to the graph's constant nodes.
void FoldConstants(Graph& graph, const Runtime& runtime);

}  // namespace quantscope::convert
