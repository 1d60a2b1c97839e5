#include "convert/caffe2/model.h"

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "convert/caffe2/operators.h"
#include "convert/caffe2/traits.h"
#include "observers/net_layout.h"
#include "quant/fail.h"
#include "quant/file.h"

namespace quantscope::convert::c2 {

caffe2::NetDef ReadNet(const std::filesystem::path& path) {
  constexpr size_t kProtobufLimit = size_t{2} << 30;
  const std::string bytes = ReadFile(path, kProtobufLimit);
  const google::protobuf::LogSilencer quiet;
  caffe2::NetDef net;
  const bool parsed = (net.ParseFromString(bytes) && net.unknown_fields().empty()) ||
                      google::protobuf::TextFormat::ParseFromString(bytes, &net);
  // An ONNX model starts with its version, as field 1. In a NetDef that field is a string.
  if (!parsed && bytes.starts_with('\x08')) {
    Fail("{} is an ONNX model, not a Caffe2 net; give it as --model, or to calibrate_onnx",
         path.string());
  }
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

caffe2::NetDef ForInference(caffe2::NetDef net) {
  MoveToCpu(net);
  net.clear_type();
  for (caffe2::OperatorDef& op : *net.mutable_op()) {
    if (op.type() == "Dropout") Set(op, "is_test", 1);
  }
  return net;
}

std::vector<std::string> OutputsOf(const caffe2::NetDef& net) {
  std::vector<std::string> outputs(net.external_output().begin(), net.external_output().end());
  if (!outputs.empty()) return outputs;
  for (const caffe2::OperatorDef& op : net.op()) {
    for (const std::string& blob : op.input()) std::erase(outputs, blob);
    for (const std::string& blob : op.output()) std::erase(outputs, blob);
    const int results = TraitsOf(op.type()).by_products ? 1 : op.output_size();
    outputs.insert(outputs.end(), op.output().begin(), op.output().begin() + results);
  }
  return outputs;
}

std::vector<std::string> InputsOf(const Model& model) {
  std::set<std::string_view> filled;
  for (const auto& op : model.init_net.op()) filled.insert(op.output().begin(), op.output().end());
  const std::vector<ExternalRead> reads = ExternalReads(model.predict_net);
  std::vector<std::string> inputs;
  for (const ExternalRead& read : reads) {
    if (!filled.contains(read.blob)) inputs.push_back(read.blob);
  }
  const auto first = std::ranges::find(reads, false, &ExternalRead::is_weight);
  if (inputs.empty() && first != reads.end()) inputs.push_back(first->blob);
  return inputs;
}

std::set<std::string> StatefulBlobs(const caffe2::NetDef& net, const Batch& inputs) {
  std::map<std::string, int> first_readers;
  for (const ExternalRead& read : ExternalReads(net)) {
    if (!inputs.contains(read.blob)) first_readers[read.blob] = read.op_index;
  }
  std::set<std::string> stateful;
  for (const auto& [index, op] : std::views::enumerate(net.op())) {
    for (const std::string& blob : op.output()) {
      if (!first_readers.contains(blob)) continue;
      // Run over and over in place, these leave the same as when run once.
      const bool is_idempotent = !op.input().empty() && op.input(0) == blob &&
                                 (TraitsOf(op.type()).identity ||
                                  (op.type() == "Reshape" && first_readers[blob] == index));
      if (!is_idempotent) stateful.insert(blob);
    }
  }
  return stateful;
}

}  // namespace quantscope::convert::c2
