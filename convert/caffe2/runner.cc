#include "convert/caffe2/runner.h"

#include <fmt/ranges.h>

#include "caffe2/core/operator.h"
#include "convert/caffe2/tensors.h"
#include "convert/caffe2/traits.h"
#include "observers/net_layout.h"
#include "quant/fail.h"

namespace quantscope::convert::c2 {
namespace {

std::string DescribeOperator(const caffe2::NetDef& net, int op_index) {
  const caffe2::OperatorDef& op = net.op(op_index);
  return fmt::format("operator {} ({} -> {})", op_index, op.type(), fmt::join(op.output(), ", "));
}

std::unique_ptr<caffe2::NetBase> Construct(const caffe2::NetDef& given, std::string_view role,
                                           caffe2::Workspace& workspace) {
  const auto shared = std::make_shared<const caffe2::NetDef>(ForInference(given));
  const caffe2::NetDef& net = *shared;
  for (int i = 0; i < net.op_size(); ++i) {
    if (!caffe2::CPUOperatorRegistry()->Has(net.op(i).type()) && net.op(i).engine().empty()) {
      Fail("{} of the {} net is of a type that Caffe2 does not know", DescribeOperator(net, i),
           role);
    }
  }
  try {
    return caffe2::CreateNet(shared, &workspace);
  } catch (const std::exception& error) {
    Fail("the {} net cannot be constructed: {}", role, Gist(error));
  }
}

// Returns what went wrong, if anything.
std::optional<std::string> TryRun(caffe2::NetBase& net, const caffe2::Workspace& workspace) {
  const SerialLibraries serial;
  std::string cause = "it gave no reason";
  try {
    if (net.Run()) return std::nullopt;
  } catch (const std::exception& error) {
    cause = Gist(error);
  }
  const int position = workspace.last_failed_op_net_position;
  if (position < 0 || position >= net.debug_def().op_size()) return cause;
  return fmt::format("{}: {}", DescribeOperator(net.debug_def(), position), cause);
}

}  // namespace

void RunInitNet(const caffe2::NetDef& init_net, caffe2::Workspace& workspace) {
  if (const auto fault = TryRun(*Construct(init_net, "init", workspace), workspace)) {
    Fail("the init net fails in {}", *fault);
  }
}

Runner::Runner(const Model& model) : outputs_(OutputsOf(model.predict_net)) {
  RunInitNet(model.init_net, workspace_);
  for (const caffe2::OperatorDef& op : model.predict_net.op()) {
    if (TraitsOf(op.type()).is_score) scores_.insert(op.output().begin(), op.output().end());
  }
  for (const ExternalRead& read : ExternalReads(model.predict_net)) {
    inputs_.insert(read.blob);
    if (!workspace_.HasBlob(read.blob)) required_.insert(read.blob);
    workspace_.CreateBlob(read.blob);
  }
  for (const std::string& blob : model.predict_net.external_input()) workspace_.CreateBlob(blob);
  net_ = Construct(model.predict_net, "predict", workspace_);
}

void Runner::CheckNames(const Batch& batch) const {
  for (const auto& [name, tensor] : batch) {
    if (inputs_.contains(name)) continue;
    Fail("the net has no input '{}'{}", name,
         required_.empty() ? "" : fmt::format("; it needs {}", fmt::join(required_, ", ")));
  }
  for (const std::string& name : required_) {
    if (!batch.contains(name)) Fail("neither the data nor the init net gives the input '{}'", name);
  }
}

std::vector<Tensor> Runner::Run(const Batch& batch) {
  CheckNames(batch);
  for (const auto& [name, tensor] : batch) {
    // A copy, because an in-place operator may write to it.
    const Tensor copy = tensor.Clone();
    Lend(copy, name, *workspace_.GetBlob(name));
    fed_[name] = copy;
  }
  if (const auto fault = TryRun(*net_, workspace_)) {
    throw InputsRejected(fmt::format("given {}, the net fails in {}", Describe(batch), *fault));
  }
  std::vector<Tensor> outputs;
  for (const std::string& name : outputs_) {
    const Tensor view = scores_.contains(name) ? Tensor() : ViewOf(workspace_.GetBlob(name));
    outputs.push_back(view.defined() ? view.Clone() : view);
  }
  return outputs;
}

}  // namespace quantscope::convert::c2
