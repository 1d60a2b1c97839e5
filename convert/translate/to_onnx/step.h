// The translation of one Caffe2 operator: what a rule may ask about it, and how it writes nodes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "convert/translate/refusals.h"
#include "convert/translate/to_onnx/graph.h"

namespace quantscope::convert::translate::to_onnx {

// A node's attribute, written as {"axis", 1}.
struct Attribute {
  template <typename T>
  Attribute(const char* name, const T& value)
      : set([name, value](onnx::NodeProto& node) { onnx::Set(node, name, value); }) {}

  std::function<void(onnx::NodeProto&)> set;
};
using Attributes = std::vector<Attribute>;

class Step {
 public:
  // Refuses an operator on anything but tensors of numbers.
  Step(const Call& call, Graph& graph);
  // Refuses one with a needed output that the rule did not give.
  void CheckOutputs() const;

  const std::string& type() const { return call_.op.type(); }
  bool Has(const std::string& name) const { return Find(name) != nullptr; }
  int64_t Int(const std::string& name, int64_t fallback) const;
  float Float(const std::string& name, float fallback) const;
  std::string String(const std::string& name, const std::string& fallback) const;
  Dims Ints(const std::string& name) const;
  // An argument that is an axis of an input, counted from the front.
  int Axis(const std::string& name, int fallback, int input = 0) const;

  int inputs() const { return static_cast<int>(call_.inputs.size()); }
  int outputs() const { return static_cast<int>(call_.outputs.size()); }
  const Value& input(int index = 0) const { return *call_.inputs.at(index); }
  const Value& output(int index = 0) const { return *call_.outputs.at(index); }
  bool needs(int index) const { return index < outputs() && output(index).needed; }
  int rank(int index = 0) const { return input(index).rank(); }
  // The value of an input that must be constant. `role` names it in a refusal.
  const Tensor& ConstantInput(int index, std::string_view role) const;

  // The layout with the channels first, going by the argument `order`.
  Layout ImageLayout() const;
  // For an operator that can work in either: the one that spares a transposition.
  Layout EasiestLayout() const;
  // The tensor that holds an input.
  std::string in(int index = 0, Layout layout = Layout::kOwn) {
    return graph_.Get(input(index), layout);
  }
  Tensors AllInputs(Layout layout);
  std::string InputAsInt64(int index);
  // The input with all its elements along the first of `rank` axes.
  std::string AsColumn(int index, int rank);
  // Declares that an axis of the first input can have no other length than it has.
  void FixAxis(int axis) { graph_.FixAxis(input(), axis); }

  std::string Constant(const Tensor& value) { return graph_.AddConstant(value, stem()); }
  std::string List(const Dims& values) { return Constant(onnx::Int64List(values)); }
  // A scalar of the first input's type.
  std::string Number(double value);

  // Each adds a node, and gives its result or results.
  std::string Add(const std::string& type, const Tensors& inputs,
                  const Attributes& attributes = {}) {
    return AddWithOutputs(1, type, inputs, attributes)[0];
  }
  Tensors AddWithOutputs(int count, const std::string& type, const Tensors& inputs,
                         const Attributes& attributes);
  std::string Cast(const std::string& tensor, DataType from, DataType to);

  // Says which tensor is the operator's first output, or another of them.
  void Finish(const std::string& tensor, Layout layout = Layout::kOwn, int index = 0) {
    graph_.Set(output(index), layout, tensor);
  }

 private:
  const ::caffe2::Argument* Find(const std::string& name) const;
  const std::string& stem() const { return output().key.blob; }

  const Call& call_;
  Graph& graph_;
};

}  // namespace quantscope::convert::translate::to_onnx
