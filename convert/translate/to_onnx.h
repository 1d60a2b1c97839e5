// A pair of Caffe2 nets as an ONNX model.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "convert/graph/batch.h"
#include "convert/onnx/model.h"
#include "quant/dump.h"

namespace quantscope::convert::translate {

struct Exported {
  onnx::Model model;
  // For each input or computed tensor that holds the values of a tensor of the net, that tensor.
  // One from a channels-last part of the net holds them with the channels first.
  std::map<std::string, TensorKey> keys;
};

// The nets must run on the CPU on `sample`, which gives the inputs' names, types and ranks. The
// model is not tied to its shapes. Inputs and outputs keep their names, except for a result that is
// written over an input. Dropout does nothing, even if it was saved in training mode.
//
// Throws one Error that lists all that `outputs` need and that cannot be translated.
Exported ToOnnx(const ::caffe2::NetDef& init_net, const ::caffe2::NetDef& predict_net,
                const Batch& sample, const std::vector<std::string>& outputs);

}  // namespace quantscope::convert::translate
