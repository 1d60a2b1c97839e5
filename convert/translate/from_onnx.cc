#include "convert/translate/from_onnx.h"

#include <algorithm>
#include <set>

#include "convert/onnx/upgrade.h"
#include "convert/translate/from_onnx/rules.h"
#include "quant/fail.h"

namespace quantscope::convert::translate {
namespace {

using onnx::kOldestOpset;

constexpr int kNewestOpset = 25;

[[noreturn]] void FailWith(const onnx::Model& model, const Refusals& refusals) {
  Fail("{}: Caffe2 cannot take {}. To convert it without Caffe2, use quantscope calibrate --model",
       model.source, refusals.List());
}

class Importer {
 public:
  Importer(const onnx::Model& model, Refusals& refusals)
      : graph_(model.proto.graph()),
        refusals_(refusals),
        inference_(model, std::min(onnx::Opset(model), kNewestOpset)),
        net_{.names = onnx::Names(model), .read = onnx::NamesRead(graph_)} {
    for (const from_onnx::Rules& rules :
         {from_onnx::LayerRules(), from_onnx::MathRules(), from_onnx::ShapeRules()}) {
      rules_.insert(rules.begin(), rules.end());
    }
  }

  Imported Run() && {
    for (const onnx::ValueInfoProto& input : graph_.input()) {
      const DataType type = inference_[input.name()].type;
      if (!from_onnx::Allows(from_onnx::Types::kAny, type)) {
        refusals_.Add("an input", fmt::format("type {}", NameOf(type)), input.name());
      }
      net_.def.add_external_input(input.name());
    }
    for (const onnx::NodeProto& node : graph_.node()) {
      if (!inference_.Fold(node)) Translate(node);
    }
    for (const onnx::ValueInfoProto& output : graph_.output()) {
      if (!inference_.Knows(output.name())) refusals_.Add("an output", "no value", output.name());
      net_.def.add_external_output(output.name());
    }
    net_.def.set_name(graph_.name().empty() ? "onnx" : graph_.name());
    ::caffe2::NetDef init_net = InitNet();
    return {std::move(init_net), std::move(net_.def)};
  }

 private:
  void Translate(const onnx::NodeProto& node) {
    const std::optional<std::string> fault = inference_.Infer(node);
    try {
      if (!onnx::IsStandard(node)) Refuse("domain {}", node.domain());
      const auto rule = rules_.find(node.op_type());
      if (rule == rules_.end()) throw Unsupported("");
      from_onnx::Step step(node, inference_, net_);
      step.CheckOperands(rule->second.types, rule->second.takes_empty);
      if (fault) Refuse("a fault: {}", *fault);
      rule->second.translate(step);
    } catch (const from_onnx::FollowsRefusal&) {
      return;
    } catch (const Unsupported& reason) {
      const bool by_output = node.name().empty() && node.output_size() > 0;
      refusals_.Add(node.op_type(), reason.what(), by_output ? node.output(0) : node.name());
    }
  }

  // Fills the constants that are still read, and lists them as the predict net's inputs.
  ::caffe2::NetDef InitNet() {
    std::set<std::string> read(net_.def.external_output().begin(),
                               net_.def.external_output().end());
    for (const auto& op : net_.def.op()) read.insert(op.input().begin(), op.input().end());
    ::caffe2::NetDef init_net;
    init_net.set_name(net_.def.name() + "_init");
    for (const std::string& name : read) {
      const Tensor& constant = inference_[name].constant;
      if (!constant.defined()) continue;
      try {
        from_onnx::AddFill(init_net, name, constant, net_.names);
        net_.def.add_external_input(name);
      } catch (const Unsupported& reason) {
        refusals_.Add("a constant", reason.what(), name);
      }
    }
    return init_net;
  }

  const onnx::GraphProto& graph_;
  Refusals& refusals_;
  from_onnx::Rules rules_;
  from_onnx::Inference inference_;
  from_onnx::Net net_;
};

}  // namespace

Imported FromOnnx(onnx::Model model) {
  Refusals refusals;
  const int opset = onnx::Opset(model);
  if (opset < kOldestOpset || opset > kNewestOpset) {
    refusals.Add(fmt::format("opset {} (only {} to {})", opset, kOldestOpset, kNewestOpset));
    if (opset < kOldestOpset) FailWith(model, refusals);
  }
  onnx::UpgradeTo13(model);
  Imported nets = Importer(model, refusals).Run();
  if (nets.init_net.ByteSizeLong() > onnx::kLargestProto) refusals.Add("over 2 GB of weights");
  if (!refusals.empty()) FailWith(model, refusals);
  return nets;
}

}  // namespace quantscope::convert::translate
