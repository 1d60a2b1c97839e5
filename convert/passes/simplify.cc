#include "convert/passes/simplify.h"

#include <map>
#include <numeric>

#include "convert/graph/arrays.h"
#include "convert/passes/channel_axes.h"
#include "convert/passes/infer_shapes.h"
#include "convert/passes/recognize_arithmetic.h"

namespace quantscope::convert {
namespace {

// Up to this many layers can each have their own int8 copy of a shared matrix, and together still
// take less room than the float one.
constexpr int kMostCopies = 3;

void EraseNodes(Graph& graph, const std::vector<bool>& erased) {
  std::vector<Node> kept;
  for (size_t index = 0; index < erased.size(); ++index) {
    if (!erased[index]) kept.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(kept);
}

void NoteRemoval(Graph& graph, const Node& node, std::string_view why) {
  for (const int origin : node.origins) graph.operators[origin].why_removed = why;
}

void RemoveIdentities(Graph& graph) {
  const Uses uses(graph);
  std::vector<ValueId> sources(graph.values.size());
  std::iota(sources.begin(), sources.end(), 0);
  std::vector<bool> removed;
  for (Node& node : graph.nodes) {
    for (ValueId& value : node.inputs) value = sources[value];
    removed.push_back(node.kind == Kind::kIdentity && !uses.is_output(node.outputs[0]));
    if (!removed.back()) continue;
    sources[node.outputs[0]] = node.inputs[0];
    std::ranges::copy(graph.output(node).keys,
                      std::back_inserter(graph.values[node.inputs[0]].keys));
    NoteRemoval(graph, node, "does nothing at inference");
  }
  EraseNodes(graph, removed);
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
      NoteRemoval(graph, node, "not needed for the outputs");
    } else {
      for (const ValueId value : node.inputs) live[value] = true;
    }
  }
  EraseNodes(graph, dead);
}

// Lets an FC read past a reshape that is sure to do the flattening it would do anyway. Its columns
// can then follow the layout of the convolution before it.
void AbsorbFlattens(Graph& graph) {
  const Uses uses(graph);
  for (Node& fc : graph.nodes) {
    while (fc.kind == Kind::kFC && fc.axis == 1 && uses.producer(fc.inputs[0]) != kNone) {
      const Node& reshape = graph.nodes[uses.producer(fc.inputs[0])];
      if (reshape.kind != Kind::kReshape || !graph.input(reshape).is_activation()) break;
      const Value& source = graph.input(reshape);
      const bool keeps_first_axis = source.extents[0] == graph.input(fc).extents[0];
      const bool fills_one_row = source.fixed_rank &&
                                 source.size() == source.dims[0] * fc.columns() &&
                                 std::all_of(source.extents.begin() + 1, source.extents.end(),
                                             std::mem_fn(&Extent::fixed));
      if (!keeps_first_axis && !fills_one_row) break;
      fc.inputs[0] = reshape.inputs[0];
    }
  }
}

void MarkTiedLayers(Graph& graph) {
  std::map<ValueId, int> users;
  for (const Node& node : graph.nodes) ++users[node.weight_source];
  for (Node& node : graph.nodes) {
    node.tied = node.has_matrix() && users[node.weight_source] > kMostCopies;
  }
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

bool FoldAffine(Node& host, const Node& affine) {
  if (!host.has_bias() || host.clamp != kUnbounded) return false;
  const auto scales = AsArray(affine.weight);
  if ((scales != 1).any()) {
    if (host.tied) return false;
    host.weight = host.weight.Clone();
    AsMatrix(host.weight, host.weight.size() / host.rows()).array().colwise() *= scales;
  }
  host.bias = ToTensor(AsArray(host.bias) * scales + AsArray(affine.bias));
  return true;
}

bool FuseClamp(Node& host, const Node& clamp) {
  if (!host.has_matrix() && host.kind != Kind::kAffine && host.kind != Kind::kSum) return false;
  host.clamp = host.clamp.Intersection(clamp.clamp);
  return true;
}

}  // namespace

void Simplify(Graph& graph) {
  RemoveIdentities(graph);
  InferShapes(graph);
  RecognizeArithmetic(graph);
  AbsorbFlattens(graph);
  RemoveDeadNodes(graph);
  AssignChannelAxes(graph);
  MarkTiedLayers(graph);
  MergeIntoProducers(graph, Kind::kAffine, FoldAffine);
  MergeIntoProducers(graph, Kind::kClamp, FuseClamp);
  Verify(graph);
}

}  // namespace quantscope::convert
