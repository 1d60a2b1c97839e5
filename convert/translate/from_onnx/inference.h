// What is certain of each tensor at every input shape that a model declares.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "convert/onnx/model.h"

namespace quantscope::convert::translate::from_onnx {

struct Facts {
  DataType type = DataType::kFloat32;
  std::optional<Dims> dims;  // An open axis is -1.
  Tensor constant;
  bool guessed = false;  // Nothing is known, because it comes from a node that was refused.
};

// It asks ONNX Runtime about one node at a time, and so gets past nodes that cannot be loaded. The
// shapes that a model declares for inner tensors are often stale, and are ignored.
class Inference {
 public:
  Inference(const onnx::Model& model, int opset);

  bool Knows(const std::string& name) const { return facts_.contains(name); }
  const Facts& operator[](const std::string& name) const;

  void SetConstant(const std::string& name, const Tensor& value);
  void SetDims(const std::string& name, Dims dims) { facts_[name].dims = std::move(dims); }

  // Computes the node's outputs if they are constant, and says whether it did.
  bool Fold(const onnx::NodeProto& node);
  // Learns of the node's outputs. If the node is malformed, it says how.
  std::optional<std::string> Infer(const onnx::NodeProto& node);

 private:
  onnx::Model ModelAround(const onnx::NodeProto& node, bool with_large_constants) const;

  int opset_;
  std::map<std::string, Facts> facts_;
};

}  // namespace quantscope::convert::translate::from_onnx
