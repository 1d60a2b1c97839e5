#include "observers/derivation_rules.h"

#include <map>

#include "caffe2/core/operator.h"
#include "observers/net_layout.h"

namespace quantscope {
namespace {

bool HidesWrites(const caffe2::NetDef& net) {
  return CountOperators(net) > net.op_size() ||
         std::ranges::any_of(net.op(), [](const caffe2::OperatorDef& op) {
           return op.type().starts_with("Alias") || op.type().starts_with("Python");
         });
}

// How many of its inputs, from the first on, make up its first output.
int CountSources(const caffe2::OperatorBase& op) {
  constexpr std::string_view kKeepValues[] = {
      "Relu",      "Reshape",   "Flatten",   "FlattenToVec", "Squeeze",        "ExpandDims",
      "Transpose", "NCHW2NHWC", "NHWC2NCHW", "Copy",         "ChannelShuffle", "StopGradient"};
  const std::string& type = op.debug_def().type();
  if (!op.engine().empty()) return 0;  // Another engine may round.
  if (type == "Concat" || type == "DepthConcat") return op.InputSize();
  if (type == "Dropout") return op.GetSingleArgument<int>("is_test", 0) != 0;
  return static_cast<int>(std::ranges::count(kKeepValues, type));
}

}  // namespace

std::vector<DerivationRule> FindDerivationRules(caffe2::NetBase& net,
                                                const std::vector<TensorRecord>& tensors) {
  const std::vector<caffe2::OperatorBase*> ops = net.GetOperators();
  if (HidesWrites(net.debug_def())) return {};
  std::vector<DerivationRule> rules(tensors.size());
  std::map<std::string_view, size_t>
      latest_write;  // Either every write of a blob is here, or none.
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorRecord& tensor = tensors[index];
    if (tensor.is_input()) continue;
    const caffe2::OperatorBase& op = *ops[tensor.op_index];
    const int wanted = tensor.output_index == 0 ? CountSources(op) : 0;
    std::vector<size_t> sources;
    for (int input = 0; input < wanted; ++input) {
      const auto found = latest_write.find(op.debug_def().input(input));
      if (found != latest_write.end()) sources.push_back(found->second);
    }
    if (wanted > 0 && std::ssize(sources) == wanted) {
      const TensorRecord& first = tensors[sources[0]];
      const bool rectifies = tensor.op_type == "Relu";
      // In place, a Relu has nothing to allocate or to check.
      const bool certain = rectifies && first.key.blob == tensor.key.blob &&
                           first.op_index + 1 == tensor.op_index && !net.SupportsAsync();
      rules[index] = {std::move(sources), rectifies, certain};
    }
    latest_write[tensor.key.blob] = index;
  }
  return rules;
}

}  // namespace quantscope
