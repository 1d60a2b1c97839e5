#include "calibrate/runner.h"

#include <fmt/ranges.h>

#include "caffe2/core/operator.h"
#include "observers/net_layout.h"
#include "quant/fail.h"

namespace quantscope {
namespace {

// Caffe2's message without its source position, operator listing and backtrace.
std::string Gist(const std::exception& error) {
  const auto* enforced = dynamic_cast<const c10::Error*>(&error);
  std::string_view message = enforced != nullptr ? enforced->msg().c_str() : error.what();
  if (message.starts_with("[enforce fail at")) message.remove_prefix(message.find(']') + 1);
  message.remove_prefix(std::min(message.find_first_not_of(" ."), message.size()));
  message = message.substr(0, std::min(message.find('\n'), message.find("Error from operator")));
  return std::string(message.substr(0, 400));
}

std::string Describe(const caffe2::NetDef& net, int op_index) {
  const caffe2::OperatorDef& op = net.op(op_index);
  return fmt::format("operator {} ({} -> {})", op_index, op.type(), fmt::join(op.output(), ", "));
}

std::string Describe(const Batch& batch) {
  std::vector<std::string> inputs;
  for (const auto& [name, tensor] : batch) {
    inputs.push_back(fmt::format("{} of type {} and shape {}", name,
                                 std::string(tensor.dtype().name()), tensor.sizes().vec()));
  }
  return fmt::to_string(fmt::join(inputs, " and "));
}

std::unique_ptr<caffe2::NetBase> Construct(caffe2::NetDef& net, std::string_view role,
                                           caffe2::Workspace& workspace) {
  MoveToCpu(net);
  net.clear_type();
  for (caffe2::OperatorDef& op :
       *net.mutable_op()) {  // One saved in training is still switched on.
    if (op.type() == "Dropout") caffe2::AddArgument("is_test", 1, &op);
  }
  for (int i = 0; i < net.op_size(); ++i) {
    if (!caffe2::CPUOperatorRegistry()->Has(net.op(i).type()) && net.op(i).engine().empty()) {
      Fail("{} of the {} net is of a type that Caffe2 does not know", Describe(net, i), role);
    }
  }
  try {
    return caffe2::CreateNet(net, &workspace);
  } catch (const std::exception& error) {
    Fail("the {} net cannot be constructed: {}", role, Gist(error));
  }
}

// Returns what went wrong, if anything.
std::optional<std::string> TryRun(caffe2::NetBase& net, const caffe2::Workspace& workspace) {
  std::string cause = "it gave no reason";
  try {
    if (net.Run()) return std::nullopt;
  } catch (const std::exception& error) {
    cause = Gist(error);
  }
  const int position = workspace.last_failed_op_net_position;
  if (position < 0 || position >= net.debug_def().op_size()) return cause;
  return fmt::format("{}: {}", Describe(net.debug_def(), position), cause);
}

}  // namespace

Runner::Runner(Model model) {
  if (const auto fault = TryRun(*Construct(model.init_net, "init", workspace_), workspace_)) {
    Fail("the init net fails in {}", *fault);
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

void Runner::Run(const Batch& batch) {
  CheckNames(batch);
  for (const auto& [name, tensor] : batch) {
    caffe2::BlobGetMutableTensor(workspace_.GetBlob(name), caffe2::CPU)->CopyFrom(tensor);
  }
  if (const auto fault = TryRun(*net_, workspace_)) {
    throw BatchRejected(fmt::format("given {}, the net fails in {}", Describe(batch), *fault));
  }
}

const caffe2::Tensor& Runner::Fetch(const std::string& blob) const {
  const caffe2::Blob* found = workspace_.GetBlob(blob);
  if (found == nullptr || !caffe2::BlobIsTensorType(*found, caffe2::CPU)) {
    Fail("blob '{}' holds no tensor", blob);
  }
  return found->Get<caffe2::Tensor>();
}

}  // namespace quantscope
