// A Caffe2 model as its two nets.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"

namespace quantscope {

struct Model {
  caffe2::NetDef init_net;
  caffe2::NetDef predict_net;
};

// Reads a binary or text protobuf. Throws Error naming the file.
caffe2::NetDef ReadNet(const std::filesystem::path& path);

// Drops the device options and GPU engines that a net saved after training carries. Operators
// keep their positions, names and arguments.
void MoveToCpu(caffe2::NetDef& net);

// The blobs that the predict net reads and the init net does not fill. If it fills them all, as
// it may with a dummy, the first that is no weight.
std::vector<std::string> InputsOf(const Model& model);

// The name for data that came without one. Throws Error unless the model has just one input.
std::string OnlyInputOf(const Model& model);

}  // namespace quantscope
