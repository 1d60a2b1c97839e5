#include "calibrate/int8/lane.h"

#include "caffe2/core/operator.h"
#include "calibrate/int8/aten.h"
#include "calibrate/parallel.h"
#include "quant/fail.h"

namespace quantscope::int8 {

const caffe2::Tensor* TensorIn(const caffe2::Blob* blob) {
  return blob && caffe2::BlobIsTensorType(*blob, caffe2::CPU) ? &blob->Get<caffe2::Tensor>()
                                                              : nullptr;
}

at::Tensor View(const caffe2::Tensor& tensor) {
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.dtype());
  return at::from_blob(tensor.raw_data(), tensor.sizes(), tensor.dtype());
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

void CopyTensors(std::span<const std::string> names, const caffe2::Workspace& from,
                 caffe2::Workspace& to) {
  for (const std::string& name : names) {
    const caffe2::Tensor* tensor = from.HasBlob(name) ? TensorIn(from.GetBlob(name)) : nullptr;
    if (tensor) caffe2::BlobSetTensor(to.CreateLocalBlob(name), tensor->Clone());
  }
}

void LoadConstants(const Program& program, caffe2::Workspace& workspace) {
  for (const auto& [name, tensor] : program.constants) {
    caffe2::BlobSetTensor(workspace.CreateLocalBlob(name), caffe2::Tensor(tensor));
  }
}

Outputs CopyOutputs(const Graph& graph, const caffe2::Workspace& workspace) {
  Outputs outputs;
  for (const ValueId value : graph.outputs) {
    const caffe2::Tensor* tensor = TensorIn(workspace.GetBlob(graph.values[value].name));
    const bool numeric = tensor && tensor->dtype_initialized() && tensor->dtype().isScalarType();
    outputs.push_back(numeric && graph.values[value].judged ? View(*tensor).clone() : at::Tensor());
  }
  return outputs;
}

Lane::Lane(const caffe2::Workspace& weights, const Program& program, const Batch& batch)
    : workspace_(&weights) {
  CopyTensors(program.state, weights, workspace_);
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

at::Tensor Lane::Floats(const std::string& name) const {
  const caffe2::Tensor* tensor = TensorIn(blob(name));
  return tensor && tensor->IsType<float>() ? View(*tensor) : at::Tensor();
}

std::vector<Outputs> RunGraph(const Graph& graph, const Program& program,
                              const caffe2::Workspace& weights, std::span<const Batch> batches) {
  caffe2::Workspace shared(&weights);
  LoadConstants(program, shared);
  std::vector<Outputs> outputs(batches.size());
  ParallelFor(batches.size(), [&](size_t batch) {
    Lane lane(shared, program, batches[batch]);
    for (const Stage& stage : program.stages) {
      lane.Run(stage);
      lane.Release(stage);
    }
    outputs[batch] = CopyOutputs(graph, lane.workspace());
  });
  return outputs;
}

}  // namespace quantscope::int8
