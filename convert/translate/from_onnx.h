// An ONNX model as a pair of Caffe2 nets.
#pragma once

#include "caffe2/proto/caffe2_pb.h"
#include "convert/onnx/model.h"

namespace quantscope::convert::translate {

struct Imported {
  ::caffe2::NetDef init_net;
  ::caffe2::NetDef predict_net;
};

// The nets compute what the model does, at every input shape that it declares. Blobs are named
// after its tensors, and operators after its nodes. Throws one Error that lists all that it
// refuses.
Imported FromOnnx(onnx::Model model);

}  // namespace quantscope::convert::translate
