#include "convert/translate/from_onnx/inference.h"

#include <algorithm>
#include <set>

#include "convert/onnx/external_data.h"
#include "convert/onnx/nodes.h"
#include "convert/onnx/session.h"

namespace quantscope::convert::translate::from_onnx {

Inference::Inference(const onnx::Model& model, int opset) : opset_(opset) {
  for (const auto& [name, weight] : model.weights) SetConstant(name, weight);
  for (const onnx::Input& input : onnx::InputsOf(model)) {
    facts_[input.name] = {.type = input.type, .dims = input.dims};
  }
}

const Facts& Inference::operator[](const std::string& name) const {
  static const Facts kUnknown{.guessed = true};
  const auto found = facts_.find(name);
  return found == facts_.end() ? kUnknown : found->second;
}

void Inference::SetConstant(const std::string& name, const Tensor& value) {
  facts_[name] = {.type = value.type(), .dims = value.dims(), .constant = value};
}

bool Inference::Fold(const onnx::NodeProto& node) {
  const auto is_constant = [&](const std::string& name) {
    return name.empty() || (*this)[name].constant.defined();
  };
  if (onnx::IsRandom(node) || !std::ranges::all_of(node.input(), is_constant)) return false;
  try {
    onnx::Session session(ModelAround(node, /*with_large_constants=*/true), /*optimize=*/false);
    const std::vector<Tensor> values = session.Run({});
    if (std::ranges::any_of(values, &Tensor::is_opaque)) return false;
    auto value = values.begin();
    for (const onnx::Input& output : session.InferredOutputs()) SetConstant(output.name, *value++);
    return true;
  } catch (const Error&) {
    return false;  // It is then translated, or refused, like any other node.
  }
}

std::optional<std::string> Inference::Infer(const onnx::NodeProto& node) {
  for (const std::string& name : node.output()) facts_[name] = {.guessed = true};
  for (const std::string& name : node.input()) {
    if (name.empty()) continue;
    if (!Knows(name)) return "no earlier node or dense numeric constant gives " + name;
    if ((*this)[name].guessed) return std::nullopt;
  }
  try {
    const onnx::Session session(ModelAround(node, /*with_large_constants=*/false), false);
    for (const onnx::Input& output : session.InferredOutputs()) {
      facts_[output.name] = {.type = output.type, .dims = output.dims};
    }
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

onnx::Model Inference::ModelAround(const onnx::NodeProto& node, bool with_large_constants) const {
  onnx::Model model = onnx::MakeModel(opset_);
  model.source = "it";
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  *graph.add_node() = node;
  for (const std::string& name : std::set(node.input().begin(), node.input().end())) {
    if (name.empty()) continue;
    const Facts& facts = (*this)[name];
    if (facts.constant.defined() && (with_large_constants || onnx::StaysInside(facts.constant))) {
      model.weights[name] = facts.constant;
    } else {
      *graph.add_input() = onnx::MakeValueInfo(name, facts.type, facts.dims);
    }
  }
  for (const std::string& name : node.output()) {
    if (!name.empty()) graph.add_output()->set_name(name);
  }
  return model;
}

}  // namespace quantscope::convert::translate::from_onnx
