#include "observers/range_matching.h"

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "caffe2/core/operator.h"
#include "caffe2/utils/proto_utils.h"
#include "caffe2/utils/string_utils.h"
#include "quant/fail.h"

namespace quantscope {
namespace {

using caffe2::OperatorDef;

std::string_view FloatType(std::string_view type) {
  return type.starts_with("Int8") ? type.substr(4) : type;
}

bool Converts(std::string_view type) {
  return FloatType(type) == "Quantize" || FloatType(type) == "Dequantize";
}

bool OnlyMovesValues(std::string_view type) {
  return type == "NCHW2NHWC" || type == "NHWC2NCHW" || type == "Transpose";
}

// Of a list of engines, Caffe2 takes the first that has the operator.
std::string EngineOf(const OperatorDef& op) {
  if (op.engine().find(',') == std::string::npos) return op.engine();
  for (const std::string& engine : caffe2::split(',', op.engine())) {
    if (caffe2::CPUOperatorRegistry()->Has(caffe2::OpRegistryKey(op.type(), engine))) return engine;
  }
  return "";
}

class Matcher {
 public:
  Matcher(const caffe2::NetDef& net, const Dump& dump) : net_(net), dump_(dump) {
    for (const TensorRecord& tensor : dump.tensors) {
      if (tensor.is_input()) {
        current_[tensor.key.blob] = &tensor;
      } else if (!Converts(tensor.op_type)) {
        writes_[tensor.key.blob].push_back(&tensor);
        unmatched_.insert(&tensor);
      }
    }
    for (const OperatorDef& op : net.op()) {
      if (FloatType(op.type()) == "Dequantize") dequantized_as_.emplace(op.input(0), op.output(0));
    }
  }

  std::vector<Match> Run() {
    // With no int8 operator to vouch for it, only a complete dump shows that it fits.
    const bool needs_all = std::ranges::none_of(net_.op(), TakesOutputParams);
    std::vector<Match> matches;
    std::optional<Match> lacking;
    for (int op_index = 0; op_index < net_.op_size(); ++op_index) {
      const OperatorDef& op = net_.op(op_index);
      for (int i = 0; i < op.output_size(); ++i) {
        const TensorRecord* tensor = RangeOf(op, op.output(i));
        current_[op.output(i)] = tensor;
        if (tensor != nullptr) {
          matches.push_back({op_index, i, tensor});
        } else if (!lacking && (needs_all || NeedsRange(op))) {
          lacking = Match{op_index, i, nullptr};
        }
      }
    }
    if (!unmatched_.empty()) {
      const TensorRecord& stranger = **unmatched_.begin();
      Fail("{}: a dump of another net: '{}' does not write {}", dump_.Locate(stranger), net_.name(),
           Describe(stranger.key));
    }
    if (lacking) FailForLackOfRange(net_.op(lacking->op_index), lacking->output_index);
    return matches;
  }

 private:
  static bool NeedsRange(const OperatorDef& op) {
    const caffe2::ArgumentHelper arguments(op);
    return TakesOutputParams(op) && arguments.GetSingleArgument<int>("dequantize_output", 0) == 0 &&
           !(Converts(op.type()) && arguments.HasArgument("Y_scale"));
  }

  const TensorRecord* RangeOf(const OperatorDef& op, const std::string& output) {
    if (Converts(op.type())) {
      // The twin may have renamed the net's input, and given the old name to its quantized form.
      return current_[op.input(0)] != nullptr ? current_[op.input(0)] : current_[output];
    }
    // The twin may have renamed an int8 blob, and given the old name to its float form.
    const auto alias = dequantized_as_.find(output);
    const bool renamed = !writes_.contains(output) && alias != dequantized_as_.end();
    const auto writes = writes_.find(renamed ? alias->second : output);
    if (writes == writes_.end() || writes->second.empty()) {
      return OnlyMovesValues(op.type()) ? current_[op.input(0)] : nullptr;
    }
    return TakeNextWrite(op, writes->second);
  }

  const TensorRecord* TakeNextWrite(const OperatorDef& op,
                                    std::deque<const TensorRecord*>& writes) {
    const auto take = [&] {
      const TensorRecord* tensor = writes.front();
      writes.pop_front();
      unmatched_.erase(tensor);
      return tensor;
    };
    const TensorRecord* tensor = take();
    const std::string_view type = FloatType(op.type());
    if (tensor->op_type.empty() || FloatType(tensor->op_type) == type) return tensor;

    // One fused operator stands for two of the float net, which may have shared their blob.
    if (type.ends_with("Relu")) {
      const std::string_view first_half = type.substr(0, type.size() - 4);
      if (tensor->op_type == first_half && !writes.empty() && writes.front()->op_type == "Relu") {
        return take();
      }
      if (tensor->op_type == "Relu") {
        const auto earlier = std::make_reverse_iterator(unmatched_.lower_bound(tensor));
        const auto fused = std::find_if(earlier, unmatched_.rend(), [&](const TensorRecord* other) {
          return other->op_type == first_half;
        });
        if (fused != unmatched_.rend()) unmatched_.erase(*fused);
        return tensor;
      }
    }
    Fail("{}: a dump of another net: {} comes from {} there, and from {} in '{}'",
         dump_.Locate(*tensor), Describe(tensor->key), tensor->op_type, op.type(), net_.name());
  }

  [[noreturn]] void FailForLackOfRange(const OperatorDef& op, int output_index) const {
    const bool text_lacks_input = Converts(op.type()) && dump_.fingerprint.empty();
    Fail("{}: the dump ends with no range for {}, written by {} in '{}'{}",
         dump_.tensors.empty() ? dump_.source : dump_.Locate(dump_.tensors.back()),
         op.output(output_index), op.type(), net_.name(),
         text_lacks_input ? "; only a .json dump holds net inputs, or give it a Y_scale" : "");
  }

  const caffe2::NetDef& net_;
  const Dump& dump_;
  std::map<std::string, std::deque<const TensorRecord*>> writes_;  // Those still to come.
  std::map<std::string, const TensorRecord*> current_;             // What each blob holds now.
  std::map<std::string, std::string> dequantized_as_;
  std::set<const TensorRecord*> unmatched_;  // Addresses follow the dump's order.
};

}  // namespace

bool TakesOutputParams(const OperatorDef& op) {
  return EngineOf(op).starts_with("DNNLOWP") && FloatType(op.type()) != "Dequantize" &&
         !op.type().ends_with("PackWeight");
}

std::vector<Match> MatchRanges(const caffe2::NetDef& net, const Dump& dump) {
  return Matcher(net, dump).Run();
}

}  // namespace quantscope
