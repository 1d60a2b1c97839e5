// A model loaded in ONNX Runtime.
#pragma once

#include <memory>
#include <vector>

#include "convert/onnx/model.h"
#include "convert/runtime.h"

namespace quantscope::convert::onnx {

// It has no threads or memory pool of its own, so thousands can be kept, and it never logs.
//
// A value that is not a plain numeric tensor comes back as an opaque Tensor, which any other
// session can take. Outputs may be declared by their names alone.
class Session : public LoadedNet {
 public:
  // Throws Error if ONNX Runtime refuses the model. Without `optimize`, each node runs as written.
  explicit Session(const Model& model, bool optimize = true);
  ~Session() override;

  // May be called from several threads at once. It ignores entries that are not inputs.
  std::vector<Tensor> Run(const Batch& batch) override;
  bool is_reentrant() const override { return true; }

  // The types and shapes of the outputs, as far as ONNX Runtime can infer them without running.
  std::vector<Input> InferredOutputs() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Declares the type, but not the shape, of a plain tensor or of an opaque one from a Session.
void DescribeValue(const Tensor& tensor, ValueInfoProto& value);

}  // namespace quantscope::convert::onnx
