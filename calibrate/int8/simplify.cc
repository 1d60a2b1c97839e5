#include "calibrate/int8/simplify.h"

#include <numeric>
#include <ranges>

#include "calibrate/int8/operators.h"
#include "calibrate/int8/traits.h"

namespace quantscope::int8 {
namespace {

void EraseNodes(Graph& graph, const std::vector<bool>& erased) {
  std::vector<Node> kept;
  for (size_t index = 0; index < erased.size(); ++index) {
    if (!erased[index]) kept.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(kept);
}

// Offers each node of `kind` to the node before it, if nothing else needs the value between them.
// `absorb(host, guest)` says whether the host took over the guest's work.
void MergeIntoProducers(Graph& graph, Kind kind, bool (*absorb)(Node& host, const Node& guest)) {
  const Uses uses(graph);
  std::vector<int> hosts(graph.nodes.size());
  std::iota(hosts.begin(), hosts.end(), 0);
  std::vector<bool> merged(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& guest = graph.nodes[index];
    if (guest.kind != kind) continue;
    const int producer = uses.producer(guest.inputs[0]);
    if (producer == kNone || uses.count(guest.inputs[0]) > 1) continue;
    Node& host = graph.nodes[hosts[producer]];
    if (!absorb(host, guest)) continue;
    host.outputs = guest.outputs;
    host.origins.insert(host.origins.end(), guest.origins.begin(), guest.origins.end());
    hosts[index] = hosts[producer];
    merged[index] = true;
  }
  EraseNodes(graph, merged);
}

}  // namespace

void RemoveIdentities(Graph& graph) {
  const Uses uses(graph);
  std::vector<ValueId> sources(graph.values.size());
  std::iota(sources.begin(), sources.end(), 0);
  std::vector<bool> removed;
  for (Node& node : graph.nodes) {
    for (ValueId& value : node.inputs) value = sources[value];
    const bool is_identity =
        TraitsOf(node.op.type()).identity && !graph.TouchesFrozen(node) &&
        std::ranges::none_of(node.outputs | std::views::drop(1),
                             [&](ValueId mask) { return uses.count(mask) > 0; });
    const bool names_output = is_identity && uses.is_output(node.outputs[0]);
    removed.push_back(is_identity && !names_output);
    if (names_output) {
      node.op = MakeOp("Copy", {}, "");
      node.outputs.resize(1);
    } else if (is_identity) {
      sources[node.outputs[0]] = node.inputs[0];
      graph.values[node.inputs[0]].keys.push_back(graph.output(node).keys[0]);
      graph.removed[node.origins[0]] = "does nothing at inference";
    }
  }
  EraseNodes(graph, removed);
}

void AbsorbFlattens(Graph& graph) {
  const Uses uses(graph);
  for (Node& fc : graph.nodes) {
    while (fc.kind == Kind::kFC && fc.axis == 1 && uses.producer(fc.inputs[0]) != kNone) {
      const Node& reshape = graph.nodes[uses.producer(fc.inputs[0])];
      if (!TraitsOf(reshape.op.type()).reshapes || graph.TouchesFrozen(reshape)) break;
      const Value& source = graph.input(reshape);
      if (source.is_constant || source.rank() < 2 || source.dims[0] != graph.input(fc).dims[0])
        break;
      fc.inputs[0] = reshape.inputs[0];
    }
  }
}

void FoldAffines(Graph& graph) {
  MergeIntoProducers(graph, Kind::kAffine, [](Node& host, const Node& affine) {
    if (!host.weight.defined() || host.clamp != kUnbounded) return false;
    host.weight = host.weight * (host.has_matrix() ? affine.weight.unsqueeze(1) : affine.weight);
    host.bias = host.bias * affine.weight + affine.bias;
    return true;
  });
}

void FuseClamps(Graph& graph) {
  MergeIntoProducers(graph, Kind::kClamp, [](Node& host, const Node& clamp) {
    if (!host.weight.defined() && host.kind != Kind::kSum) return false;
    host.clamp = host.clamp.Intersection(clamp.clamp);
    return true;
  });
}

void RemoveDeadNodes(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const ValueId value : graph.outputs) live[value] = true;
  std::vector<bool> dead(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    // An operator without outputs is there for its side effects.
    dead[index] = !node.outputs.empty() && !graph.TouchesFrozen(node) &&
                  std::ranges::none_of(node.outputs, [&](ValueId value) { return live[value]; });
    if (dead[index]) {
      for (const int origin : node.origins) graph.removed[origin] = "not needed for the outputs";
    } else {
      for (const ValueId value : node.inputs) live[value] = true;
    }
  }
  EraseNodes(graph, dead);
}

}  // namespace quantscope::int8
