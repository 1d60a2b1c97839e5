// Small real Caffe2 nets for tests.
#pragma once

#include <google/protobuf/text_format.h>

#include <memory>
#include <string>

#include "caffe2/core/net.h"
#include "caffe2/core/operator.h"
#include "caffe2/core/workspace.h"
#include "tests/support/values.h"

namespace quantscope {

inline caffe2::NetDef NetFrom(const std::string& text) {
  caffe2::NetDef net;
  CAFFE_ENFORCE(google::protobuf::TextFormat::ParseFromString(text, &net));
  if (!net.has_name()) net.set_name("net");
  return net;
}

template <typename T = float>
void Feed(caffe2::Workspace& workspace, const std::string& blob, const std::vector<T>& values,
          std::vector<int64_t> shape = {}) {
  if (shape.empty()) shape = {std::ssize(values)};
  caffe2::Tensor* tensor = BlobGetMutableTensor(workspace.CreateBlob(blob), caffe2::CPU);
  tensor->Resize(shape);
  std::ranges::copy(values, tensor->mutable_data<T>());
}

// A net in a workspace of its own, whose input is "x".
struct LiveNet {
  explicit LiveNet(const caffe2::NetDef& def) {
    Feed(workspace, "x", {0});
    for (const std::string& blob : def.external_input()) workspace.CreateBlob(blob);
    net = caffe2::CreateNet(def, &workspace);
  }

  bool Run(const Values& x, const std::vector<int64_t>& shape = {}) {
    Feed(workspace, "x", x, shape);
    return net->Run();
  }

  caffe2::Workspace workspace;
  std::unique_ptr<caffe2::NetBase> net;
};

// y = -x, then y = max(y, 0) in place.
inline caffe2::NetDef NegateThenRelu() {
  return NetFrom(R"(op { type: "Negative" input: "x" output: "y" }
                    op { type: "Relu" input: "y" output: "y" })");
}

}  // namespace quantscope
