#include "convert/translate/to_onnx/step.h"

#include <algorithm>

namespace quantscope::convert::translate::to_onnx {

Step::Step(const Call& call, Graph& graph) : call_(call), graph_(graph) {
  for (const Value* value : call.inputs) {
    if (value->type == DataType::kOpaque) Refuse("an input that is no tensor of numbers");
  }
}

void Step::CheckOutputs() const {
  for (int index = 0; index < outputs(); ++index) {
    if (needs(index) && !graph_.Has(output(index))) Refuse("output {} in use", index);
  }
}

const ::caffe2::Argument* Step::Find(const std::string& name) const {
  for (const ::caffe2::Argument& argument : call_.op.arg()) {
    if (argument.name() == name) return &argument;
  }
  return nullptr;
}

int64_t Step::Int(const std::string& name, int64_t fallback) const {
  return Has(name) ? Find(name)->i() : fallback;
}

float Step::Float(const std::string& name, float fallback) const {
  return Has(name) ? Find(name)->f() : fallback;
}

std::string Step::String(const std::string& name, const std::string& fallback) const {
  return Has(name) ? Find(name)->s() : fallback;
}

Dims Step::Ints(const std::string& name) const {
  return Has(name) ? Dims(Find(name)->ints().begin(), Find(name)->ints().end()) : Dims();
}

int Step::Axis(const std::string& name, int fallback, int input) const {
  const auto axis = static_cast<int>(Int(name, fallback));
  return axis < 0 ? axis + rank(input) : axis;
}

const Tensor& Step::ConstantInput(int index, std::string_view role) const {
  if (!input(index).constant.defined()) Refuse("{} computed at run time", role);
  return input(index).constant;
}

Layout Step::ImageLayout() const {
  const std::string order = String("order", "NCHW");
  return order == "NHWC" || order == "nhwc" ? Layout::kChannelsFirst : Layout::kOwn;
}

Layout Step::EasiestLayout() const {
  Layout layout = Layout::kOwn;
  for (const Value* value : call_.inputs) {
    if (value->constant.defined()) continue;
    if (value->rank() != output().rank()) return Layout::kOwn;
    layout = std::max(layout, graph_.NativeLayout(*value));
  }
  return layout;
}

Tensors Step::AllInputs(Layout layout) {
  Tensors tensors;
  for (const Value* value : call_.inputs) tensors.push_back(graph_.Get(*value, layout));
  return tensors;
}

std::string Step::InputAsInt64(int index) {
  const Value& value = input(index);
  if (!value.constant.defined()) return Cast(in(index), value.type, DataType::kInt64);
  if (value.type == DataType::kInt64) return in(index);
  return Constant(onnx::Int64List(ToIntegers(value.constant)).Reshaped(value.dims));
}

std::string Step::AsColumn(int index, int rank) {
  const Value& value = input(index);
  if (rank == 1 && value.rank() == 1) return in(index);
  Dims dims(rank, 1);
  if (rank > 0) dims[0] = value.constant.defined() ? value.constant.size() : -1;
  if (value.constant.defined()) return Constant(value.constant.Reshaped(dims));
  return Add("Reshape", {in(index), List(dims)});
}

std::string Step::Number(double value) {
  if (input().type == DataType::kFloat64) {
    return Constant(Tensor::CopyOf(DataType::kFloat64, {}, &value));
  }
  return Cast(Constant(onnx::FloatScalar(value)), DataType::kFloat32, input().type);
}

Tensors Step::AddWithOutputs(int count, const std::string& type, const Tensors& inputs,
                             const Attributes& attributes) {
  onnx::NodeProto& node = graph_.AddNode(type, inputs, stem(), count);
  for (const Attribute& attribute : attributes) attribute.set(node);
  if (!call_.op.name().empty()) graph_.NameNode(node, call_.op.name());
  return {node.output().begin(), node.output().end()};
}

std::string Step::Cast(const std::string& tensor, DataType from, DataType to) {
  return from == to ? tensor : Add("Cast", {tensor}, {{"to", onnx::ToOnnxType(to)}});
}

}  // namespace quantscope::convert::translate::to_onnx
