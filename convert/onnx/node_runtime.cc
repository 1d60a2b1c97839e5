#include "convert/onnx/node_runtime.h"

#include <fmt/format.h>

#include <set>

#include "convert/graph/graph.h"
#include "convert/onnx/nodes.h"

namespace quantscope::convert::onnx {
namespace {

template <typename Names>
std::vector<std::string> Given(const Names& names) {
  std::vector<std::string> given(names.begin(), names.end());
  std::erase(given, "");
  return given;
}

template <typename Names>
void NameByPosition(std::string_view prefix, Names& names) {
  for (int index = 0; index < names.size(); ++index) {
    if (!names[index].empty()) names[index] = fmt::format("{}{}", prefix, index);
  }
}

// Strings, sparse tensors and other constants that a Tensor cannot hold stay inside the model.
void CopyInitializer(const GraphProto& from, const std::string& name, const std::string& new_name,
                     GraphProto& to) {
  for (const TensorProto& tensor : from.initializer()) {
    if (tensor.name() == name) (*to.add_initializer() = tensor).set_name(new_name);
  }
  for (const SparseTensorProto& tensor : from.sparse_initializer()) {
    if (tensor.values().name() == name)
      (*to.add_sparse_initializer() = tensor).mutable_values()->set_name(new_name);
  }
}

}  // namespace

std::vector<std::string> InputNames(const NodeProto& node) {
  std::vector<std::string> names = Given(node.input());
  std::ranges::copy(OuterReads(node), std::back_inserter(names));
  return names;
}

std::vector<std::string> OutputNames(const NodeProto& node) { return Given(node.output()); }

NodeRuntime::NodeRuntime(std::shared_ptr<const Model> model)
    : model_(std::move(model)), prepared_(model_->proto.graph().node_size()) {}

void NodeRuntime::Prepare(NodeProto node, std::span<const Tensor> inputs,
                          Prepared& prepared) const {
  const std::vector<std::string> original_names = InputNames(node);
  if (Subgraphs(node).empty()) {
    NameByPosition("input", *node.mutable_input());
    NameByPosition("output", *node.mutable_output());
  }
  node.clear_name();
  node.clear_doc_string();
  node.clear_metadata_props();
  prepared.inputs = InputNames(node);

  Model single{.source = fmt::format("a {} node of {}", node.op_type(), model_->source)};
  GraphProto& graph = *single.proto.mutable_graph();
  graph.set_name("node");
  // With its weights built in, a Conv gets the blocked kernels, which are up to five times as fast.
  const bool is_conv = IsStandard(node) && node.op_type() == "Conv";
  std::set<std::string> declared;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::string& name = prepared.inputs[index];
    if (!declared.insert(name).second) continue;
    const auto weight = model_->weights.find(original_names[index]);
    if (is_conv && index > 0 && weight != model_->weights.end()) {
      single.weights[name] = weight->second;
    } else if (inputs[index].defined()) {
      ValueInfoProto& input = *graph.add_input();
      input.set_name(name);
      DescribeValue(inputs[index], input);
    } else {
      CopyInitializer(model_->proto.graph(), original_names[index], name, graph);
    }
  }
  for (const std::string& name : OutputNames(node)) graph.add_output()->set_name(name);
  *graph.add_node() = std::move(node);

  std::string identity = graph.SerializeAsString();
  for (size_t index = 1; is_conv && index < inputs.size(); ++index)
    identity += '\0' + original_names[index];
  std::unique_ptr<Session>& session = sessions_[identity];
  if (!session) {
    single.proto.set_ir_version(std::max(model_->proto.ir_version(), kFirstVersionWithConstants));
    *single.proto.mutable_opset_import() = model_->proto.opset_import();
    *single.proto.mutable_functions() = model_->proto.functions();
    session = std::make_unique<Session>(single, /*optimize=*/is_conv);
  }
  prepared.session = session.get();
}

std::vector<Tensor> NodeRuntime::Run(const Node& node, std::span<const Tensor> inputs) const {
  const NodeProto& proto = model_->proto.graph().node(node.origins[0]);
  Prepared& prepared = prepared_[node.origins[0]];
  if (const std::scoped_lock lock(mutex_); prepared.session == nullptr)
    Prepare(proto, inputs, prepared);
  Batch batch;
  for (size_t index = 0; index < inputs.size(); ++index)
    batch[prepared.inputs[index]] = inputs[index];
  try {
    return prepared.session->Run(batch);
  } catch (const InputsRejected& error) {
    throw InputsRejected(fmt::format("node {} ({} -> {}): {}", node.origins[0], proto.op_type(),
                                     proto.output(0), error.what()));
  }
}

}  // namespace quantscope::convert::onnx
