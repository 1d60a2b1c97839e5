#include "calibrate/int8/import.h"

#include "caffe2/core/operator_schema.h"
#include "calibrate/int8/lane.h"
#include "calibrate/int8/lower.h"
#include "calibrate/int8/operators.h"
#include "calibrate/int8/traits.h"
#include "quant/fail.h"

namespace quantscope::int8 {
namespace {

struct Mentions {
  std::set<std::string> all;
  std::set<std::string> written;
  std::set<std::string> in_subnets;

  void Add(const caffe2::NetDef& net, bool is_subnet) {
    for (const auto& op : net.op()) {
      bool by_name = is_subnet;
      for (const auto& argument : op.arg()) {
        if (argument.has_n()) Add(argument.n(), true);
        for (const auto& subnet : argument.nets()) Add(subnet, true);
        by_name |= argument.has_n() || argument.nets_size() > 0;
      }
      written.insert(op.output().begin(), op.output().end());
      for (const auto* names : {&op.input(), &op.output()}) {
        all.insert(names->begin(), names->end());
        if (by_name) in_subnets.insert(names->begin(), names->end());
      }
    }
  }
};

// The blobs that cannot be renamed.
std::set<std::string> NamedBlobs(const caffe2::NetDef& net, const Batch& sample,
                                 const Mentions& mentions) {
  std::set<std::string> named = mentions.in_subnets;
  std::set<std::string> written;
  for (const auto& op : net.op()) {
    if (TraitsOf(op.type()).identity && op.input(0) == op.output(0)) continue;
    const caffe2::OpSchema* schema = caffe2::OpSchemaRegistry::Schema(op.type());
    for (int in = 0; in < op.input_size(); ++in) {
      const std::string& blob = op.input(in);
      bool by_name =
          mentions.written.contains(blob) && !written.contains(blob) && !sample.contains(blob);
      for (int out = 0; schema && out < op.output_size(); ++out) {
        by_name |= schema->inplace_enforced(in, out);
      }
      if (by_name) named.insert(blob);
    }
    written.insert(op.output().begin(), op.output().end());
  }
  return named;
}

class Importer {
 public:
  Importer(const caffe2::NetDef& net, const Batch& sample) {
    mentions_.Add(net, /*is_subnet=*/false);
    graph_.named = NamedBlobs(net, sample, mentions_);
    do {
      graph_.separator += '@';
    } while (std::ranges::any_of(mentions_.all, [&](const std::string& name) {
      return name.find(graph_.separator) != std::string::npos;
    }));

    for (const auto& [blob, tensor] : sample) graph_.inputs.push_back(Define({blob, 0}));
    for (int index = 0; index < net.op_size(); ++index) AddNode(net.op(index), index);
    if (net.external_output().empty()) InferOutputs();
    for (const auto& blob : net.external_output()) graph_.outputs.push_back(Read(blob));
    NameWrites(sample);
  }

  Graph graph() && { return std::move(graph_); }

 private:
  ValueId Define(const TensorKey& key) {
    const bool frozen = graph_.named.contains(key.blob) && mentions_.written.contains(key.blob);
    graph_.values.push_back({.name = key.blob, .keys = {key}, .frozen = frozen});
    return latest_[key.blob] = static_cast<ValueId>(graph_.values.size()) - 1;
  }

  ValueId Read(const std::string& blob) {
    if (const auto found = latest_.find(blob); found != latest_.end()) return found->second;
    Value& value = graph_.values[Define({blob, 0})];
    value.is_constant = !value.frozen;
    return latest_[blob];
  }

  void AddNode(const caffe2::OperatorDef& op, int index) {
    Node node{.op = op, .origins = {index}};
    node.op.clear_control_input();
    for (const auto& blob : op.input()) node.inputs.push_back(Read(blob));
    for (const auto& blob : op.output()) node.outputs.push_back(Define({blob, ++writes_[blob]}));
    for (const ValueId value : node.outputs)
      graph_.values[value].judged = !op.type().ends_with("Accuracy");
    graph_.nodes.push_back(std::move(node));
  }

  // The last writes that nothing reads, other than by-products such as Concat's split sizes.
  void InferOutputs() {
    const Uses uses(graph_);
    for (const Node& node : graph_.nodes) {
      for (const ValueId value : node.outputs) {
        if (uses.count(value) == 0 && latest_[graph_.values[value].name] == value) {
          graph_.outputs.push_back(value);
        }
        if (TraitsOf(node.op.type()).by_products) break;
      }
    }
    if (graph_.outputs.empty()) Fail("the predict net has no outputs");
  }

  // An input keeps its name; otherwise the last write does.
  void NameWrites(const Batch& sample) {
    for (Value& value : graph_.values) {
      const auto& [blob, write] = value.keys[0];
      if (write > 0 && !value.frozen && (write < writes_[blob] || sample.contains(blob))) {
        value.name = graph_.Derive(blob, std::to_string(write));
      }
    }
    for (ValueId& output : graph_.outputs) {
      const std::string blob = graph_.values[output].keys[0].blob;
      if (graph_.values[output].name == blob) continue;
      // The net returns its result in an input's blob.
      graph_.values.push_back({.name = blob, .frozen = true});
      const ValueId source = std::exchange(output, static_cast<ValueId>(graph_.values.size()) - 1);
      graph_.nodes.push_back(
          {.op = MakeOp("Copy", {}, ""), .inputs = {source}, .outputs = {output}});
    }
  }

  Mentions mentions_;
  Graph graph_;
  std::map<std::string, ValueId> latest_;
  std::map<std::string, int> writes_;
};

void RecordShape(const caffe2::Blob* blob, Value& value) {
  const caffe2::Tensor* tensor = TensorIn(blob);
  if (!tensor) return;
  value.dims = tensor->sizes().vec();
  value.is_float = tensor->IsType<float>();
}

}  // namespace

Graph Import(const caffe2::NetDef& net, const Batch& sample) {
  return Importer(net, sample).graph();
}

void HoistConstants(Graph& graph, caffe2::Workspace& weights) {
  const Uses uses(graph);
  std::erase_if(graph.nodes, [&](const Node& node) {
    if (!TraitsOf(node.op.type()).hoistable || graph.TouchesFrozen(node) ||
        std::ranges::any_of(node.inputs, [&](ValueId v) { return !graph.values[v].is_constant; }) ||
        std::ranges::any_of(node.outputs, [&](ValueId v) { return uses.is_output(v); })) {
      return false;
    }
    RunOperator(graph.hoisted.emplace_back(Rewired(graph, node)), weights);
    for (const ValueId value : node.outputs) graph.values[value].is_constant = true;
    graph.removed[node.origins[0]] = "constant, computed once";
    return true;
  });
  for (Value& value : graph.values) {
    if (!value.is_constant) continue;
    const caffe2::Blob* blob = weights.GetBlob(value.name);
    RecordShape(blob, value);
    if (value.is_float) value.constant = View(*TensorIn(blob));
  }
}

void ProbeShapes(Graph& graph, const caffe2::Workspace& weights, const Batch& sample) {
  const Program program = Lower(graph);
  Lane lane(weights, program, sample);
  const auto record = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) RecordShape(lane.blob(graph.values[id].name), graph.values[id]);
  };
  graph.samples = SampleCount(sample);
  record(graph.inputs);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    lane.Run(program.stages[index]);
    record(graph.nodes[index].outputs);
    lane.Release(program.stages[index]);
  }
}

}  // namespace quantscope::int8
