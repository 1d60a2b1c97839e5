#include "convert/translate/to_onnx.h"

#include "convert/translate/to_onnx/rules.h"
#include "quant/fail.h"

namespace quantscope::convert::translate {
namespace {

to_onnx::Rules AllRules() {
  to_onnx::Rules rules = to_onnx::LayerRules();
  rules.merge(to_onnx::MathRules());
  rules.merge(to_onnx::ShapeRules());
  rules.merge(to_onnx::WindowRules());
  return rules;
}

}  // namespace

Exported ToOnnx(const ::caffe2::NetDef& init_net, const ::caffe2::NetDef& predict_net,
                const Batch& sample, const std::vector<std::string>& outputs) {
  const to_onnx::Rules rules = AllRules();
  // An operator that we do not know may be random, so its results are never taken as constant.
  const auto is_pure = [&](const std::string& type) {
    return rules.contains(type) || type.starts_with("GivenTensor") || type == "ConstantFill" ||
           type == "Range";
  };
  const to_onnx::Trace trace = to_onnx::TraceNet(init_net, predict_net, sample, outputs, is_pure);

  Refusals refusals;
  for (const std::string& blob : trace.state) refusals.Add("a blob kept across runs", "", blob);
  to_onnx::Graph graph(trace, predict_net.name());
  for (const to_onnx::Call& call : trace.calls) {
    try {
      const auto rule = rules.find(call.op.type());
      if (rule == rules.end()) throw Unsupported("");
      to_onnx::Step step(call, graph);
      rule->second(step);
      step.CheckOutputs();
    } catch (const Unsupported& reason) {
      const bool by_output = call.op.name().empty() && call.op.output_size() > 0;
      refusals.Add(call.op.type(), reason.what(), by_output ? call.op.output(0) : call.op.name());
    }
  }
  for (const to_onnx::Value* output : trace.outputs) {
    if (output->type == DataType::kOpaque)
      refusals.Add("an output", "no numbers", output->key.blob);
  }
  if (!refusals.empty()) Fail("the net cannot be translated to ONNX: {}", refusals.List());
  return std::move(graph).Finish();
}

}  // namespace quantscope::convert::translate
