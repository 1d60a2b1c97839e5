// Runs one operator of a Caffe2 net at a time, each in a workspace of its own.
#pragma once

#include <string>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "convert/runtime.h"

namespace quantscope::convert::c2 {

// An operator, with the blob that each of its node's values goes into or comes out of. The lists
// go on past the operator's own to the blobs that its subnets use.
struct Binding {
  caffe2::OperatorDef op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

class NodeRuntime : public Runtime {
 public:
  // One for each of the user's operators.
  explicit NodeRuntime(std::vector<Binding> bindings) : bindings_(std::move(bindings)) {}

  std::vector<Tensor> Run(const Node& node, std::span<const Tensor> inputs) const override;

 private:
  std::vector<Binding> bindings_;
};

}  // namespace quantscope::convert::c2
