#include "convert/caffe2/read_graph.h"

#include <ranges>

#include "caffe2/core/operator_schema.h"
#include "convert/caffe2/describe.h"
#include "convert/caffe2/node_runtime.h"
#include "convert/caffe2/runner.h"
#include "convert/caffe2/tensors.h"
#include "convert/caffe2/traits.h"
#include "convert/evaluation.h"
#include "quant/fail.h"

namespace quantscope::convert::c2 {
namespace {

struct Mentions {
  std::set<std::string> all;
  std::set<std::string> written;

  void Add(const caffe2::NetDef& net) {
    for (const auto& op : net.op()) {
      AddSubnets(op);
      written.insert(op.output().begin(), op.output().end());
      all.insert(op.output().begin(), op.output().end());
      all.insert(op.input().begin(), op.input().end());
    }
  }

  void AddSubnets(const caffe2::OperatorDef& op) {
    for (const auto& argument : op.arg()) {
      if (argument.has_n()) Add(argument.n());
      for (const auto& subnet : argument.nets()) Add(subnet);
    }
  }
};

// The blobs that cannot be renamed: those around a subnet, kept across runs, or bound in place.
std::set<std::string> BlobsUsedByName(const caffe2::NetDef& net, const Batch& inputs) {
  std::set<std::string> named = StatefulBlobs(net, inputs);
  for (const auto& op : net.op()) {
    if (TraitsOf(op.type()).identity && op.input(0) == op.output(0)) continue;
    Mentions inside;
    inside.AddSubnets(op);
    if (!inside.all.empty()) {
      named.merge(inside.all);
      named.insert(op.input().begin(), op.input().end());
      named.insert(op.output().begin(), op.output().end());
    }
    const caffe2::OpSchema* schema = caffe2::OpSchemaRegistry::Schema(op.type());
    for (int in = 0; in < op.input_size(); ++in) {
      for (int out = 0; schema && out < op.output_size(); ++out) {
        if (schema->inplace_enforced(in, out)) named.insert(op.input(in));
      }
    }
  }
  return named;
}

class Reader {
 public:
  Reader(const caffe2::NetDef& init_net, const caffe2::NetDef& net, const Batch& inputs) {
    RunInitNet(init_net, *initialized_);
    mentions_.Add(net);
    named_ = BlobsUsedByName(net, inputs);
    graph_.ChooseSeparator({mentions_.all.begin(), mentions_.all.end()});

    for (const auto& [blob, tensor] : inputs) graph_.inputs.push_back(Define(blob, {{blob, 0}}));
    for (const auto& op : net.op()) AddNode(op);
    for (const auto& blob : OutputsOf(net)) graph_.outputs.push_back(Read(blob));
    if (graph_.outputs.empty()) Fail("the predict net has no outputs");
    NameWrites(inputs);
    MarkIdentities();
  }

  GraphAndRuntime Take() && {
    return {std::move(graph_), std::make_unique<NodeRuntime>(std::move(bindings_))};
  }

 private:
  ValueId Define(const std::string& blob, std::vector<TensorKey> keys) {
    const bool frozen = named_.contains(blob) && mentions_.written.contains(blob);
    return latest_[blob] = graph_.Add({.name = blob, .keys = std::move(keys), .frozen = frozen});
  }

  ValueId Read(const std::string& blob) {
    if (const auto found = latest_.find(blob); found != latest_.end()) return found->second;
    Value& value = graph_.values[Define(blob, {{blob, 0}})];
    value.is_constant = !value.frozen;
    if (caffe2::Blob* filled =
            initialized_->HasBlob(blob) ? initialized_->GetBlob(blob) : nullptr) {
      const Tensor view = ViewOf(filled);
      value.contents = view.defined()
                           ? Tensor(view.type(), view.dims(),
                                    {initialized_, view.size() > 0 ? view.data() : nullptr})
                           : Tensor(DataType::kOpaque, {}, {initialized_, filled});
    }
    return latest_[blob];
  }

  void AddNode(const caffe2::OperatorDef& op) {
    Binding binding{
        op, {op.input().begin(), op.input().end()}, {op.output().begin(), op.output().end()}};
    graph_.operators.push_back({op.type(), op.name(), binding.outputs});
    Mentions inside;
    inside.AddSubnets(op);
    for (const std::string& blob : inside.all) {
      const bool exists = latest_.contains(blob) || initialized_->HasBlob(blob);
      if (exists && !std::ranges::contains(op.input(), blob)) binding.inputs.push_back(blob);
      if (inside.written.contains(blob) && !std::ranges::contains(op.output(), blob))
        binding.outputs.push_back(blob);
    }

    const Traits traits = TraitsOf(op.type());
    Node node{.origins = {static_cast<int>(bindings_.size())}, .pure = traits.pure};
    for (const std::string& blob : binding.inputs) node.inputs.push_back(Read(blob));
    for (const std::string& blob : binding.outputs) {
      std::vector<TensorKey> keys;
      if (std::ssize(node.outputs) < op.output_size()) keys.push_back({blob, ++writes_[blob]});
      node.outputs.push_back(Define(blob, std::move(keys)));
      graph_.values.back().judged = !traits.is_score;
    }
    if (!graph_.TouchesFrozen(node) && inside.all.empty()) NameByPosition(binding);
    bindings_.push_back(std::move(binding));
    graph_.nodes.push_back(std::move(node));
  }

  // A pass can then change one input of an operator that reads the same blob twice.
  static void NameByPosition(Binding& binding) {
    for (int i = 0; i < binding.op.input_size(); ++i)
      binding.op.set_input(i, binding.inputs[i] = fmt::format("input{}", i));
    for (int i = 0; i < binding.op.output_size(); ++i)
      binding.op.set_output(i, binding.outputs[i] = fmt::format("output{}", i));
  }

  // An input keeps its name; otherwise the last write does.
  void NameWrites(const Batch& inputs) {
    for (Value& value : graph_.values) {
      if (value.frozen) continue;
      const auto& [blob, write] = value.keys[0];
      if (write > 0 && (write < writes_[blob] || inputs.contains(blob)))
        value.name = graph_.Derive(blob, std::to_string(write));
    }
    for (ValueId& output : graph_.outputs) {
      if (graph_.values[output].frozen) continue;
      const std::string blob = graph_.values[output].keys[0].blob;
      if (graph_.values[output].name == blob) continue;
      // The net returns its result in an input's blob.
      const ValueId source = std::exchange(output, graph_.Add({.name = blob, .frozen = true}));
      graph_.nodes.push_back({.kind = Kind::kIdentity, .inputs = {source}, .outputs = {output}});
    }
  }

  void MarkIdentities() {
    const Uses uses(graph_);
    for (Node& node : graph_.nodes) {
      if (!TraitsOf(graph_.TypeOf(node)).identity || graph_.TouchesFrozen(node) ||
          std::ranges::any_of(node.outputs | std::views::drop(1),
                              [&](ValueId mask) { return uses.count(mask) > 0; })) {
        continue;
      }
      node.kind = Kind::kIdentity;
      node.pure = true;
      node.outputs.resize(1);
    }
  }

  const std::shared_ptr<caffe2::Workspace> initialized_ = std::make_shared<caffe2::Workspace>();
  Mentions mentions_;
  std::set<std::string> named_;
  Graph graph_;
  std::vector<Binding> bindings_;
  std::map<std::string, ValueId> latest_;
  std::map<std::string, int> writes_;
};

}  // namespace

GraphAndRuntime ReadGraph(const caffe2::NetDef& init_net, const caffe2::NetDef& net,
                          const Batch& typical) {
  GraphAndRuntime read = Reader(init_net, net, typical).Take();
  FoldConstants(read.graph, *read.runtime);
  RecordShapes(read.graph, *read.runtime, typical);
  DescribeNodes(net, read.graph);
  return read;
}

}  // namespace quantscope::convert::c2
