#include "calibrate/int8/lane.h"

#include <ATen/ATen.h>

#include "caffe2/core/operator.h"
#include "quant/fail.h"

namespace quantscope::int8 {
namespace {

at::Tensor FloatsIn(const caffe2::Blob* blob) {
  const caffe2::Tensor* tensor = TensorIn(blob);
  return tensor && tensor->IsType<float>() ? View(*tensor) : at::Tensor();
}

}  // namespace

const caffe2::Tensor* TensorIn(const caffe2::Blob* blob) {
  return blob && caffe2::BlobIsTensorType(*blob, caffe2::CPU) ? &blob->Get<caffe2::Tensor>()
                                                              : nullptr;
}

at::Tensor View(const caffe2::Tensor& tensor) {
  if (tensor.numel() == 0) return at::empty(tensor.sizes());
  return at::from_blob(tensor.data<float>(), tensor.sizes());
}

void RunOperator(const caffe2::OperatorDef& op, caffe2::Workspace& workspace) {
  for (const auto& output : op.output()) {
    if (std::ranges::count(op.input(), output) == 0) workspace.CreateLocalBlob(output);
  }
  std::string problem = "it reported failure";
  try {
    if (caffe2::CreateOperator(op, &workspace)->Run()) return;
  } catch (const c10::Error& error) {
    problem = error.msg().substr(0, error.msg().find('\n'));
  }
  Fail("{} writing '{}' failed during the int8 conversion: {}", op.type(),
       op.output().empty() ? "" : op.output(0), problem);
}

void LoadConstants(const Program& program, caffe2::Workspace& workspace) {
  for (const auto& [name, tensor] : program.constants) {
    caffe2::BlobSetTensor(workspace.CreateLocalBlob(name), caffe2::Tensor(tensor));
  }
}

Outputs CopyOutputs(const Graph& graph, const caffe2::Workspace& workspace) {
  Outputs outputs;
  for (const ValueId value : graph.outputs) {
    const at::Tensor tensor = FloatsIn(workspace.GetBlob(graph.values[value].name));
    outputs.push_back(tensor.defined() ? tensor.clone() : tensor);
  }
  return outputs;
}

Lane::Lane(const caffe2::Workspace& weights, const Program& program, const Batch& batch)
    : workspace_(&weights) {
  for (const std::string& name : program.state) {
    const caffe2::Blob* shared = weights.HasBlob(name) ? weights.GetBlob(name) : nullptr;
    if (const caffe2::Tensor* tensor = TensorIn(shared)) {
      caffe2::BlobSetTensor(workspace_.CreateLocalBlob(name), tensor->Clone());
    } else if (!shared || !shared->GetRaw()) {
      workspace_.CreateLocalBlob(name);
    }
  }
  for (const auto& [name, tensor] : batch) {
    caffe2::BlobSetTensor(workspace_.CreateLocalBlob(name), tensor.Clone());
  }
}

void Lane::Run(std::span<const caffe2::OperatorDef> ops) {
  for (const auto& op : ops) Run(op);
}

void Lane::Run(const Stage& stage) {
  Run(stage.before);
  Run(stage.op);
  Run(stage.after);
}

void Lane::Release(const Stage& stage) {
  for (const std::string& name : stage.last_uses) workspace_.RemoveBlob(name);
}

at::Tensor Lane::Floats(const std::string& name) const { return FloatsIn(blob(name)); }

}  // namespace quantscope::int8
