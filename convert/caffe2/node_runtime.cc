#include "convert/caffe2/node_runtime.h"

#include <fmt/format.h>

#include "caffe2/core/operator.h"
#include "convert/caffe2/tensors.h"
#include "convert/graph/graph.h"

namespace quantscope::convert::c2 {

std::vector<Tensor> NodeRuntime::Run(const Node& node, std::span<const Tensor> inputs) const {
  const Binding& binding = bindings_[node.origins[0]];
  struct Scope {
    std::vector<Tensor> inputs;
    caffe2::Workspace workspace;
  };
  const auto scope = std::make_shared<Scope>();
  caffe2::Workspace& workspace = scope->workspace;
  for (const std::string& name : binding.op.input()) workspace.CreateBlob(name);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::string& name = binding.inputs[index];
    if (!inputs[index].defined()) continue;
    const bool overwritten =
        std::ranges::contains(binding.outputs, name) && !inputs[index].is_opaque();
    Lend(scope->inputs.emplace_back(overwritten ? inputs[index].Clone() : inputs[index]), name,
         *workspace.CreateBlob(name));
  }

  std::optional<std::string> fault;
  try {
    const SerialLibraries serial;
    if (!caffe2::CreateOperator(binding.op, &workspace)->Run()) fault = "it gave no reason";
  } catch (const c10::Error& error) {
    fault = Gist(error);
  }
  if (fault) {
    throw InputsRejected(
        fmt::format("operator {} ({}) fails: {}", node.origins[0], binding.op.type(), *fault));
  }

  std::vector<Tensor> outputs;
  for (const std::string& name : binding.outputs) {
    caffe2::Blob* blob = workspace.HasBlob(name) ? workspace.GetBlob(name) : nullptr;
    // A copy, because some operators return a view of their input or of their own scratch memory.
    const Tensor view = ViewOf(blob);
    outputs.push_back(view.defined() ? view.Clone() : Tensor(DataType::kOpaque, {}, {scope, blob}));
  }
  return outputs;
}

}  // namespace quantscope::convert::c2
