// From a Graph to Caffe2 operators, with the conversions that its placement calls for.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "calibrate/int8/graph.h"
#include "quant/params.h"

namespace quantscope::int8 {

// A misspelt engine would silently run float.
inline const std::string kEngine = "DNNLOWP";

// The operators of one node.
struct Stage {
  std::vector<caffe2::OperatorDef> before;  // Convert its inputs.
  caffe2::OperatorDef op;
  std::vector<caffe2::OperatorDef> after;  // Clamp a float result, and restore the net's outputs.
  std::vector<std::string> last_uses;
};

struct Program {
  std::vector<Stage> stages;                    // One for each node.
  std::map<std::string, at::Tensor> constants;  // Float weights. init_net.h adds the int8 ones.
  std::vector<std::string> state;               // Frozen blobs.
};

// `params` is indexed by value, and is read only for those held in int8.
Program Lower(const Graph& graph, std::span<const QuantParams> params = {});

// The node's operator as given, on the names of its values.
caffe2::OperatorDef Rewired(const Graph& graph, const Node& node);

}  // namespace quantscope::int8
