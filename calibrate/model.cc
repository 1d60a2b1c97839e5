#include "calibrate/model.h"

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>

#include "quant/fail.h"
#include "quant/file.h"

namespace quantscope {

caffe2::NetDef ReadNet(const std::filesystem::path& path) {
  constexpr size_t kProtobufLimit = size_t{2} << 30;
  const std::string bytes = ReadFile(path, kProtobufLimit);
  const google::protobuf::LogSilencer quiet;
  caffe2::NetDef net;
  const bool parsed = (net.ParseFromString(bytes) && net.unknown_fields().empty()) ||
                      google::protobuf::TextFormat::ParseFromString(bytes, &net);
  if (!parsed) Fail("{}: not a Caffe2 NetDef, in binary or text form", path.string());
  return net;
}

void MoveToCpu(caffe2::NetDef& net) {
  const auto move = [](auto& def) {
    if (!def.device_option().has_random_seed()) return def.clear_device_option();
    const auto seed = def.device_option().random_seed();
    def.clear_device_option();
    def.mutable_device_option()->set_random_seed(seed);
  };
  move(net);
  for (auto& op : *net.mutable_op()) {
    move(op);
    if (op.engine() == "CUDNN" || op.engine() == "MIOPEN") op.clear_engine();
    for (auto& argument : *op.mutable_arg()) {
      if (argument.has_n()) MoveToCpu(*argument.mutable_n());
      for (auto& subnet : *argument.mutable_nets()) MoveToCpu(subnet);
    }
  }
}

}  // namespace quantscope
