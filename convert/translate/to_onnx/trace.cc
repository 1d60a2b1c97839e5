#include "convert/translate/to_onnx/trace.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "caffe2/core/workspace.h"
#include "caffe2/utils/proto_utils.h"
#include "convert/caffe2/model.h"
#include "convert/caffe2/operators.h"
#include "convert/caffe2/tensors.h"
#include "quant/fail.h"

namespace quantscope::convert::translate::to_onnx {
namespace {

// Such an operator reads and writes blobs that it does not list, so it may need all before it.
bool HasSubnet(const ::caffe2::OperatorDef& op) {
  return std::ranges::any_of(op.arg(),
                             [](const auto& a) { return a.has_n() || a.nets_size() > 0; });
}

// Makes a value of each write, and keeps the calls that the outputs need.
Trace Connect(const ::caffe2::NetDef& net, const Batch& sample,
              const std::vector<std::string>& outputs) {
  Trace trace;
  std::map<std::string, Value*> latest;
  const auto read = [&](const std::string& blob) {
    Value*& value = latest[blob];
    return value ? value : value = &trace.values.emplace_back(TensorKey{blob, 0});
  };
  for (const auto& [blob, tensor] : sample) trace.inputs.push_back(read(blob));

  std::vector<Call> calls;
  for (const ::caffe2::OperatorDef& op : net.op()) {
    Call& call = calls.emplace_back(op);
    for (const std::string& blob : op.input()) call.inputs.push_back(read(blob));
    for (const std::string& blob : op.output()) {
      Value*& value = latest[blob];
      value = &trace.values.emplace_back(TensorKey{blob, value ? value->key.write + 1 : 1});
      call.outputs.push_back(value);
    }
  }

  for (const std::string& blob : outputs) trace.outputs.emplace_back(read(blob))->needed = true;
  bool before_subnet = false;
  for (Call& call : calls | std::views::reverse) {
    before_subnet |= HasSubnet(call.op);
    if (!before_subnet && std::ranges::none_of(call.outputs, &Value::needed)) continue;
    for (Value* input : call.inputs) input->needed = true;
    trace.calls.push_back(std::move(call));
  }
  std::ranges::reverse(trace.calls);
  const std::set<std::string> stateful = c2::StatefulBlobs(net, sample);
  for (const Value& value : trace.values) {
    const auto& [blob, write] = value.key;
    if (value.needed && write == 0 && stateful.contains(blob)) trace.state.insert(blob);
  }
  return trace;
}

void Record(const ::caffe2::Workspace& workspace, Value& value, bool is_constant) {
  if (!workspace.HasBlob(value.key.blob)) return;
  const Tensor view = c2::ViewOf(workspace.GetBlob(value.key.blob));
  if (!view.defined()) return;
  value.type = view.type();
  value.dims = view.dims();
  if (is_constant) value.constant = view.Clone();
}

void Run(::caffe2::Workspace& workspace, ::caffe2::OperatorDef op) {
  if (op.type() == "Dropout") c2::Set(op, "is_test", 1);
  const std::string output = op.output().empty() ? "" : op.output(0);
  try {
    if (!workspace.RunOperatorOnce(op)) Fail("the {} that writes '{}' fails", op.type(), output);
  } catch (const c10::Error& error) {
    Fail("the {} that writes '{}' fails: {}", op.type(), output, c2::Gist(error));
  }
}

}  // namespace

Trace TraceNet(const ::caffe2::NetDef& init_net, const ::caffe2::NetDef& predict_net,
               const Batch& sample, const std::vector<std::string>& outputs,
               const std::function<bool(const std::string&)>& is_pure) {
  Trace trace = Connect(predict_net, sample, outputs);
  std::vector<Tensor> fed;
  ::caffe2::Workspace workspace;
  for (const ::caffe2::OperatorDef& op : init_net.op()) Run(workspace, op);
  for (const auto& [blob, tensor] : sample) {
    // A copy, because an in-place operator may write to it.
    c2::Lend(fed.emplace_back(tensor.Clone()), blob, *workspace.CreateBlob(blob));
  }
  for (Value& value : trace.values) {
    if (value.key.write == 0) Record(workspace, value, !sample.contains(value.key.blob));
  }

  std::vector<Call> calls;
  for (Call& call : trace.calls) {
    const bool is_constant =
        is_pure(call.op.type()) &&
        std::ranges::all_of(call.inputs, [](const Value* in) { return in->constant.defined(); });
    Run(workspace, call.op);
    for (Value* output : call.outputs) Record(workspace, *output, is_constant);
    if (!is_constant) calls.push_back(std::move(call));
  }
  trace.calls = std::move(calls);
  for (const Value* output : trace.outputs) {
    if (!workspace.HasBlob(output->key.blob)) Fail("the net has no blob '{}'", output->key.blob);
  }
  return trace;
}

}  // namespace quantscope::convert::translate::to_onnx
