// A Caffe2 model as its two nets.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "convert/graph/batch.h"

namespace quantscope::convert::c2 {

struct Model {
  caffe2::NetDef init_net;
  caffe2::NetDef predict_net;
};

// Reads a binary or text protobuf. Throws Error naming the file.
caffe2::NetDef ReadNet(const std::filesystem::path& path);

// Drops the device options and GPU engines that a net saved after training carries. Operators
// keep their positions, names and arguments.
void MoveToCpu(caffe2::NetDef& net);

// The net on the CPU, to run in order on one thread, with any Dropout switched off.
caffe2::NetDef ForInference(caffe2::NetDef net);

// The declared outputs. Without any, the last writes that nothing reads, other than by-products
// such as Concat's split sizes.
std::vector<std::string> OutputsOf(const caffe2::NetDef& net);

// The blobs that the predict net reads and the init net does not fill. If it fills them all, as
// it may with a dummy, the first that is no weight.
std::vector<std::string> InputsOf(const Model& model);

// The blobs through which one run can affect the next: the net reads them before it changes them,
// and `inputs` does not give them.
std::set<std::string> StatefulBlobs(const caffe2::NetDef& net, const Batch& inputs);

}  // namespace quantscope::convert::c2
