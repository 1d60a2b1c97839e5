// A Caffe2 model as its two nets.
#pragma once

#include <filesystem>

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

}  // namespace quantscope
