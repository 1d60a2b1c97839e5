// Runs a Program on one batch, an operator at a time, so that a pass can look between them.
#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <string>
#include <vector>

#include "caffe2/core/workspace.h"
#include "calibrate/batch.h"
#include "calibrate/int8/lower.h"

namespace quantscope::int8 {

// The blob's CPU tensor, or null if it holds something else.
const caffe2::Tensor* TensorIn(const caffe2::Blob* blob);

// A numeric tensor's memory, which it must outlive.
at::Tensor View(const caffe2::Tensor& tensor);

// Runs the operator, writing to `workspace` and never to its parent. Throws Error.
void RunOperator(const caffe2::OperatorDef& op, caffe2::Workspace& workspace);

// Gives `to` its own copy of those of the named blobs that are tensors in `from`.
void CopyTensors(std::span<const std::string> names, const caffe2::Workspace& from,
                 caffe2::Workspace& to);

// Shares the program's float weights with `workspace`.
void LoadConstants(const Program& program, caffe2::Workspace& workspace);

// Copies of a net's outputs for one batch; undefined where an output is not numeric or not judged.
using Outputs = std::vector<at::Tensor>;
Outputs CopyOutputs(const Graph& graph, const caffe2::Workspace& workspace);

// Lanes that share `weights` may run at the same time.
class Lane {
 public:
  Lane(const caffe2::Workspace& weights, const Program& program, const Batch& batch);

  void Run(const caffe2::OperatorDef& op) { RunOperator(op, workspace_); }
  void Run(std::span<const caffe2::OperatorDef> ops);
  void Run(const Stage& stage);
  // Frees what no later stage reads.
  void Release(const Stage& stage);

  const caffe2::Blob* blob(const std::string& name) const { return workspace_.GetBlob(name); }
  // Undefined unless the blob is a float tensor.
  at::Tensor Floats(const std::string& name) const;
  caffe2::Workspace& workspace() { return workspace_; }

 private:
  caffe2::Workspace workspace_;
};

// The outputs for each batch. Any int8 weights must already be packed in `weights`.
std::vector<Outputs> RunGraph(const Graph& graph, const Program& program,
                              const caffe2::Workspace& weights, std::span<const Batch> batches);

}  // namespace quantscope::int8
