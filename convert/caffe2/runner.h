// Runs a model for inference on the CPU, in a workspace of its own.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "caffe2/core/net.h"
#include "caffe2/core/workspace.h"
#include "convert/caffe2/model.h"
#include "convert/runtime.h"

namespace quantscope::convert::c2 {

// Throws Error, naming the operator, if the net fails.
void RunInitNet(const caffe2::NetDef& init_net, caffe2::Workspace& workspace);

// Every failure is an Error of one line that names the operator or blob.
class Runner : public LoadedNet {
 public:
  // Runs the init net and constructs the predict net.
  explicit Runner(const Model& model);

  // Throws unless the batch gives every input that the net needs, and no other blob.
  void CheckNames(const Batch& batch) const;

  // An output that is a score or holds no numbers comes back undefined.
  std::vector<Tensor> Run(const Batch& batch) override;

  caffe2::NetBase& net() { return *net_; }
  const caffe2::Workspace& workspace() const { return workspace_; }

 private:
  caffe2::Workspace workspace_;
  std::unique_ptr<caffe2::NetBase> net_;
  std::set<std::string> inputs_;    // Read by the net before it writes them.
  std::set<std::string> required_;  // Those of them that the init net does not fill.
  std::vector<std::string> outputs_;
  std::set<std::string> scores_;
  Batch fed_;  // The memory of the input blobs.
};

}  // namespace quantscope::convert::c2
