// The operators of an init net that create the weights which the passes made.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "convert/graph/graph.h"

namespace quantscope::convert::c2 {

// Each function returns the blob that holds its result. That is an earlier one if the contents are
// the same, as they are for layers that share their weights.
class WeightWriter {
 public:
  explicit WeightWriter(const Graph& graph) : graph_(graph) {}

  std::string Floats(const Node& node, std::string_view role, const Tensor& tensor);

  // The matrix of a node that computes in float, from its levels if it has them.
  std::string Matrix(const Node& node);

  // The weights of an int8 Conv or FC, which `op` runs. Packed weights cannot be stored, so the
  // init net holds the levels and packs them as it loads.
  std::string Packed(const Node& node, const caffe2::OperatorDef& op, const std::string& bias);

  std::vector<caffe2::OperatorDef> Take() { return std::move(ops_); }

 private:
  std::string Name(const Node& node, std::string_view role) const;
  Tensor Arranged(const Node& node, const Tensor& matrix) const;
  std::string Fill(caffe2::OperatorDef op, const std::string& name);
  std::string Bytes(const Node& node, const Tensor& bytes, QuantParams params);
  std::string Expand(const Node& node, const Tensor& levels);

  const Graph& graph_;
  std::vector<caffe2::OperatorDef> ops_;
  std::unordered_map<size_t, std::string> fills_;  // By a hash of their contents.
};

}  // namespace quantscope::convert::c2
