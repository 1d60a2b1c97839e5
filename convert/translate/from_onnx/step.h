// The translation of one ONNX node: what a rule may ask about it, and how it writes operators.
// A question that has no usable answer throws Unsupported.
#pragma once

#include <string>
#include <unordered_set>

#include "convert/translate/from_onnx/inference.h"
#include "convert/translate/from_onnx/operators.h"
#include "convert/translate/refusals.h"

namespace quantscope::convert::translate::from_onnx {

// The types that a Caffe2 operator has kernels for.
enum class Types {
  kFloat,
  kReal,     // Also float64.
  kNumbers,  // Also int32 and int64.
  kAny,      // All that Caffe2 can hold.
};
bool Allows(Types types, DataType type);

// The node cannot be judged, because of an earlier one that has been refused already.
struct FollowsRefusal {};

// The predict net that is being written.
struct Net {
  ::caffe2::NetDef def;
  onnx::Names names;
  std::unordered_set<std::string> read;  // The tensors that the model makes any use of.
};

class Step {
 public:
  Step(const onnx::NodeProto& node, Inference& inference, Net& net)
      : node_(node), inference_(inference), net_(net) {}

  // Refuses a first input that the rule does not take, and by-products that are used.
  void CheckOperands(Types types, bool takes_empty) const;

  const onnx::NodeProto& node() const { return node_; }
  int64_t Int(std::string_view name, int64_t fallback) const {
    return onnx::GetInt(node_, name, fallback);
  }
  float Float(std::string_view name, float fallback) const {
    return onnx::GetFloat(node_, name, fallback);
  }
  // Each refuses the attribute unless it has the value that changes nothing.
  void Require(std::string_view name, int64_t neutral) const;
  void Require(std::string_view name, std::string_view neutral) const;

  bool has(int input) const { return onnx::HasInput(node_, input); }
  const std::string& in(int input = 0) const;
  Blobs inputs() const { return {node_.input().begin(), node_.input().end()}; }
  const Facts& facts(int input = 0) const { return inference_[in(input)]; }
  const Dims& dims(int input = 0) const;
  int rank(int input = 0) const { return static_cast<int>(dims(input).size()); }
  // The length of an axis of the first input, or -1 if it is open.
  int64_t length(int64_t axis) const;
  // The same axis of the first input counted from the front, once it has `added` more.
  int64_t FromFront(int64_t axis, int added = 0) const;
  // The same for an operator that can also count from the back, and so needs no rank.
  int64_t Axis(int64_t axis) const { return facts().dims ? FromFront(axis) : axis; }

  // The value of an input that must be constant. `role` names it in a refusal.
  const Tensor& Constant(int input, std::string_view role) const;
  // The same for a list of integers, which is empty if it is left out.
  Dims ConstantInts(int input, std::string_view role) const;

  // Makes a constant, and gives its blob.
  std::string Fill(const Tensor& value);
  // Adds an operator, and gives the blob of its result.
  std::string Add(const std::string& type, const Blobs& inputs, const Arguments& arguments = {});
  // Adds the operator that writes the node's first output.
  void Finish(const std::string& type, const Blobs& inputs, const Arguments& arguments = {});
  // Makes the first input, or the result of the last operator, the node's first output.
  void FinishWith(const std::string& blob);
  // Adds the operator that writes all its outputs.
  void FinishAll(const std::string& type, const Blobs& inputs, const Arguments& arguments);
  // Adds an operator that stops a run in which `condition` is false.
  void Assert(const std::string& condition, const std::string& problem) {
    Write("Assert", {condition}, {}, {{"error_msg", problem}});
  }

  // For outputs whose shape ONNX's own inference misses or gets wrong.
  void SetOutputDims(Dims dims) { inference_.SetDims(node_.output(0), std::move(dims)); }

 private:
  void Write(const std::string& type, const Blobs& inputs, Blobs outputs,
             const Arguments& arguments);
  std::string FreshBlob(std::string_view role);

  const onnx::NodeProto& node_;
  Inference& inference_;
  Net& net_;
};

}  // namespace quantscope::convert::translate::from_onnx
