#include "convert/translate/from_onnx/step.h"

#include <algorithm>

namespace quantscope::convert::translate::from_onnx {

bool Allows(Types types, DataType type) {
  switch (type) {
    case DataType::kFloat32:
      return true;
    case DataType::kFloat64:
      return types >= Types::kReal;
    case DataType::kInt32:
    case DataType::kInt64:
      return types >= Types::kNumbers;
    case DataType::kBFloat16:
    case DataType::kUInt32:
    case DataType::kUInt64:
    case DataType::kOpaque:
      return false;
    default:
      return types == Types::kAny;
  }
}

void Step::CheckOperands(Types types, bool takes_empty) const {
  if (node_.output().empty() || node_.output(0).empty()) Refuse("no output");
  if (!facts().guessed && !Allows(types, facts().type)) Refuse("type {}", NameOf(facts().type));
  const bool empty = facts().dims && std::ranges::contains(dims(), 0);
  if (empty && !takes_empty) Refuse("an empty input");
  for (int index = 1; index < node_.output_size() && node_.op_type() != "Split"; ++index) {
    if (net_.read.contains(node_.output(index))) Refuse("more than one output");
  }
}

void Step::Require(std::string_view name, int64_t neutral) const {
  if (const int64_t value = Int(name, neutral); value != neutral) Refuse("{}={}", name, value);
}

void Step::Require(std::string_view name, std::string_view neutral) const {
  const std::string value = onnx::GetString(node_, name, neutral);
  if (value != neutral) Refuse("{}={}", name, value);
}

const std::string& Step::in(int input) const {
  if (!has(input)) Refuse("too few inputs");
  return node_.input(input);
}

const Dims& Step::dims(int input) const {
  if (facts(input).dims) return *facts(input).dims;
  if (facts(input).guessed) throw FollowsRefusal();
  Refuse("an input of unknown rank");
}

int64_t Step::length(int64_t axis) const {
  if (!facts().dims && !facts().guessed) return -1;
  return dims()[FromFront(axis)];
}

int64_t Step::FromFront(int64_t axis, int added) const {
  if (axis >= 0 && !facts().dims) return axis;
  const int axes = rank() + added;
  if (axis < -axes || axis >= axes) Refuse("axis {} of {}", axis, axes);
  return axis < 0 ? axis + axes : axis;
}

const Tensor& Step::Constant(int input, std::string_view role) const {
  const Tensor& value = facts(input).constant;
  if (!value.defined()) Refuse("{} computed at run time", role);
  if (!Allows(Types::kNumbers, value.type()) && value.type() != DataType::kBool) {
    Refuse("{} of type {}", role, NameOf(value.type()));
  }
  return value;
}

Dims Step::ConstantInts(int input, std::string_view role) const {
  if (!has(input)) return {};
  const Tensor& list = Constant(input, role);
  if (list.type() == DataType::kInt32) {
    return {list.data<int32_t>(), list.data<int32_t>() + list.size()};
  }
  if (list.type() != DataType::kInt64) Refuse("{} of type {}", role, NameOf(list.type()));
  return {list.data<int64_t>(), list.data<int64_t>() + list.size()};
}

std::string Step::Fill(const Tensor& value) {
  std::string blob = FreshBlob("constant");
  inference_.SetConstant(blob, value);
  return blob;
}

std::string Step::Add(const std::string& type, const Blobs& inputs, const Arguments& arguments) {
  std::string blob = FreshBlob(type);
  Write(type, inputs, {blob}, arguments);
  return blob;
}

void Step::Finish(const std::string& type, const Blobs& inputs, const Arguments& arguments) {
  Write(type, inputs, {node_.output(0)}, arguments);
}

void Step::FinishWith(const std::string& blob) {
  if (blob == in()) return Finish("Copy", {blob});
  net_.def.mutable_op()->rbegin()->set_output(0, node_.output(0));
}

void Step::FinishAll(const std::string& type, const Blobs& inputs, const Arguments& arguments) {
  Blobs outputs;
  for (const auto& name : node_.output()) outputs.push_back(name.empty() ? FreshBlob(type) : name);
  Write(type, inputs, std::move(outputs), arguments);
}

void Step::Write(const std::string& type, const Blobs& inputs, Blobs outputs,
                 const Arguments& arguments) {
  if (type == "Concat" || type == "Reshape") outputs.push_back(FreshBlob("sizes"));
  ::caffe2::OperatorDef& op = AddOperator(net_.def, type, inputs, outputs, arguments);
  if (!node_.name().empty()) op.set_name(node_.name());
}

std::string Step::FreshBlob(std::string_view role) {
  return net_.names.Fresh(fmt::format("{}_{}", node_.output(0), role));
}

}  // namespace quantscope::convert::translate::from_onnx
