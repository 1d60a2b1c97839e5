// Runs one node of an ONNX model at a time, as a model of its own in ONNX Runtime.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "convert/onnx/session.h"

namespace quantscope::convert::onnx {

// The names that a node's values stand for: the inputs that are given, and then whatever its
// subgraphs read from around it.
std::vector<std::string> InputNames(const NodeProto& node);
std::vector<std::string> OutputNames(const NodeProto& node);

// Weights other than a Conv's are passed in like any input, so nodes of one form share a session.
class NodeRuntime : public Runtime {
 public:
  explicit NodeRuntime(std::shared_ptr<const Model> model);

  std::vector<Tensor> Run(const Node& node, std::span<const Tensor> inputs) const override;

 private:
  struct Prepared {
    Session* session = nullptr;
    std::vector<std::string> inputs;
  };

  void Prepare(NodeProto node, std::span<const Tensor> inputs, Prepared& prepared) const;

  std::shared_ptr<const Model> model_;
  mutable std::mutex mutex_;                                          // Guards the two below.
  mutable std::vector<Prepared> prepared_;                            // By node.
  mutable std::map<std::string, std::unique_ptr<Session>> sessions_;  // By their graphs' bytes.
};

}  // namespace quantscope::convert::onnx
