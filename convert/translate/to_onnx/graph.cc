#include "convert/translate/to_onnx/graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "convert/onnx/session.h"
#include "convert/translate/axes.h"

namespace quantscope::convert::translate::to_onnx {
namespace {

constexpr int kOpset = 17;  // The first with LayerNormalization.

Layout Effective(const Value& value, Layout layout) {
  return value.rank() > 2 ? layout : Layout::kOwn;
}

// The order of axes that turns a tensor in the other layout into this one.
Dims OrderInto(Layout layout, int rank) {
  Dims order = Range(0, rank);
  std::rotate(order.begin() + 1, layout == Layout::kOwn ? order.begin() + 2 : order.end() - 1,
              order.end());
  return order;
}

}  // namespace

Graph::Graph(const Trace& trace, const std::string& name)
    : trace_(trace), result_{.model = onnx::MakeModel(kOpset)} {
  result_.model.source = "the translated net";
  result_.model.proto.set_producer_name("quantscope");
  if (!name.empty()) proto().set_name(name);

  // A blob's name goes to the input, or else to the last value that it holds.
  for (const Value& value : trace.values) {
    names_.Reserve(value.key.blob);
    if (value.needed) owners_[value.key.blob] = &value;
  }
  for (const Value* input : trace.inputs) {
    const std::string& blob = input->key.blob;
    owners_[blob] = input;
    Set(*input, Layout::kOwn, blob);
    onnx::ValueInfoProto& declared = *proto().add_input() =
        onnx::MakeValueInfo(blob, input->type, Dims(input->rank(), -1));
    auto& dims = *declared.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (int axis = 0; axis < dims.size(); ++axis) {
      dims[axis].set_dim_param(fmt::format("{}_dim{}", blob, axis));
    }
  }
}

std::string Graph::Get(const Value& value, Layout layout) {
  layout = Effective(value, layout);
  if (const auto held = tensors_.find({&value, layout}); held != tensors_.end())
    return held->second;
  if (value.constant.defined()) {
    const std::string name = tensors_[{&value, layout}] = NameFor(value, layout);
    result_.model.weights[name] =
        layout == Layout::kOwn ? value.constant : value.constant.WithAxisMoved(value.rank() - 1, 1);
    return name;
  }
  if (!Has(value)) return "";  // Its operator was refused, so the graph is never finished.
  onnx::NodeProto& turn = AddNode("Transpose", {Get(value, NativeLayout(value))}, value.key.blob);
  onnx::Set(turn, "perm", OrderInto(layout, value.rank()));
  Set(value, layout, turn.output(0));
  return turn.output(0);
}

Layout Graph::NativeLayout(const Value& value) const {
  return Has(value) ? native_.at(&value) : Layout::kOwn;
}

void Graph::Set(const Value& value, Layout layout, std::string tensor) {
  layout = Effective(value, layout);
  if (const auto output = unnamed_.extract(tensor)) {
    tensor = *output.mapped() = NameFor(value, layout);
  }
  if (!result_.model.weights.contains(tensor)) result_.keys.emplace(tensor, value.key);
  native_.emplace(&value, layout);
  tensors_[{&value, layout}] = std::move(tensor);
}

void Graph::FixAxis(const Value& value, int axis) {
  const auto input = std::ranges::find(trace_.inputs, &value);
  if (input == trace_.inputs.end()) return;
  onnx::TypeProto& type = *proto().mutable_input(input - trace_.inputs.begin())->mutable_type();
  type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis)->set_dim_value(value.dims[axis]);
}

onnx::NodeProto& Graph::AddNode(const std::string& type, const Tensors& inputs,
                                const std::string& stem, int outputs) {
  for (const std::string& input : inputs) unnamed_.erase(input);  // It is too late to rename it.
  onnx::NodeProto& node = *proto().add_node() = onnx::MakeNode(type, inputs, {});
  for (int index = 0; index < outputs; ++index) {
    std::string& output = *node.add_output() = names_.Fresh(stem + "_" + type);
    unnamed_[output] = &output;
  }
  return node;
}

std::string Graph::AddConstant(const Tensor& value, const std::string& stem) {
  std::string name = names_.Fresh(stem + "_constant");
  result_.model.weights[name] = value;
  return name;
}

std::string Graph::NameFor(const Value& value, Layout layout) {
  const auto& [blob, write] = value.key;
  if (layout == Layout::kChannelsFirst) return names_.Fresh(blob + "_nchw");
  const auto owner = owners_.find(blob);
  if (owner != owners_.end() && owner->second == &value) return blob;
  return names_.Fresh(fmt::format("{}_{}", blob, write));
}

void Graph::DeclareOutput(const Value& value) {
  std::string tensor = Get(value, Layout::kOwn);
  const bool lacks_its_name = owners_.at(value.key.blob) == &value && tensor != value.key.blob;
  if (lacks_its_name || std::ranges::count(proto().output(), tensor, &onnx::ValueInfoProto::name)) {
    onnx::NodeProto& copy = AddNode("Identity", {tensor}, value.key.blob);
    if (lacks_its_name) Set(value, Layout::kOwn, copy.output(0));
    tensor = copy.output(0);
  }
  *proto().add_output() = onnx::MakeValueInfo(tensor, value.type, Dims(value.rank(), -1));
}

Exported Graph::Finish() && {
  for (const Value* output : trace_.outputs) DeclareOutput(*output);
  const auto read = onnx::NamesRead(proto());
  std::erase_if(result_.model.weights,
                [&](const auto& each) { return !read.contains(each.first); });

  const onnx::Session session(result_.model, /*optimize=*/false);
  auto declared = proto().mutable_output()->begin();
  for (const onnx::Input& output : session.InferredOutputs()) {
    *declared++ = onnx::MakeValueInfo(output.name, output.type, output.dims);
  }
  return std::move(result_);
}

}  // namespace quantscope::convert::translate::to_onnx
