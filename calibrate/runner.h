// Runs a model for inference on the CPU, in a workspace of its own.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "caffe2/core/net.h"
#include "caffe2/core/workspace.h"
#include "calibrate/batch.h"
#include "calibrate/model.h"
#include "quant/error.h"

namespace quantscope {

// An operator failed on the batch, as it does on a wrong shape or type.
class BatchRejected : public Error {
 public:
  using Error::Error;
};

// Every failure is an Error of one line that names the operator or blob.
class Runner {
 public:
  // Runs the init net and constructs the predict net.
  explicit Runner(Model model);

  // Throws unless the batch gives every input that the net needs, and no other blob.
  void CheckNames(const Batch& batch) const;

  // Copies the batch in, so that an in-place operator cannot change it, and runs the net.
  void Run(const Batch& batch);

  const caffe2::Tensor& Fetch(const std::string& blob) const;

  caffe2::NetBase& net() { return *net_; }
  caffe2::Workspace& workspace() { return workspace_; }

 private:
  caffe2::Workspace workspace_;
  std::unique_ptr<caffe2::NetBase> net_;
  std::set<std::string> inputs_;    // Read by the net before it writes them.
  std::set<std::string> required_;  // Those of them that the init net does not fill.
};

}  // namespace quantscope
