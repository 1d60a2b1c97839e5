#include "convert/passes/infer_shapes.h"

#include <algorithm>
#include <utility>

#include "convert/graph/disjoint_sets.h"

namespace quantscope::convert {
namespace {

Extent Fixed(int64_t length) { return {.offset = length}; }

class Inference {
 public:
  explicit Inference(Graph& graph) : graph_(graph), ranks_(graph.values.size() + 1) {
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      Value& value = graph.values[id];
      if (value.is_constant || value.fixed_rank) FixRank(id);
      const std::vector<Extent> declared = std::exchange(value.extents, {});
      for (int axis = 0; axis < value.rank(); ++axis) {
        const bool known =
            value.is_constant || (axis < std::ssize(declared) && declared[axis].fixed());
        value.extents.push_back(known ? Fixed(value.dims[axis]) : NewUnknown());
      }
    }
  }

  void Run() {
    for (const Node& node : graph_.nodes) {
      if (node.kind == Kind::kConv) FixRank(node.inputs[0]);
    }
    for (const Node& node : graph_.nodes) {
      if (!node.inputs.empty() && !node.outputs.empty()) Visit(node);
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      graph_.values[id].extents = ExtentsOf(id);
      graph_.values[id].fixed_rank = HasFixedRank(id);
    }
  }

 private:
  Extent NewUnknown() {
    lengths_.emplace_back();
    return {.unknown = static_cast<int>(lengths_.size()) - 1};
  }

  std::vector<Extent> ExtentsOf(ValueId id) const {
    std::vector<Extent> extents = graph_.values[id].extents;
    for (Extent& extent : extents) {
      if (extent.fixed() || !lengths_[extent.unknown]) continue;
      extent = Fixed((*lengths_[extent.unknown] + extent.offset) / extent.divisor);
    }
    return extents;
  }

  // Records that the net fails on any other length of this axis than the samples have.
  void Pin(ValueId id, int axis) {
    Value& value = graph_.values[id];
    const Extent extent = std::exchange(value.extents[axis], Fixed(value.dims[axis]));
    if (!extent.fixed() && extent.divisor == 1) {
      lengths_[extent.unknown] = value.dims[axis] - extent.offset;
    }
  }

  // Values whose ranks determine each other share a set, and the last set holds the fixed ones.
  void FixRank(ValueId id) { ranks_.Join(id, graph_.values.size()); }
  bool HasFixedRank(ValueId id) { return ranks_.Find(id) == ranks_.Find(graph_.values.size()); }

  void Visit(const Node& node) {
    const ValueId in = node.inputs[0];
    const ValueId out = node.outputs[0];
    Value& result = graph_.values[out];
    const int last = result.rank() - 1;
    if (node.is_elementwise() && node.axis == kNone) return Broadcast(node);
    switch (node.kind) {
      case Kind::kConv:
      case Kind::kMaxPool:
      case Kind::kAveragePool:
        return Slide(node);
      case Kind::kFC:
        std::ranges::copy_n(ExtentsOf(in).begin(), last, result.extents.begin());
        Pin(out, last);
        node.axis == kLastAxis ? ranks_.Join(in, out) : FixRank(out);
        if (node.axis == kLastAxis || (HasFixedRank(in) && graph_.values[in].rank() == last + 1)) {
          Pin(in, last);
        }
        return;
      case Kind::kAffine:
      case Kind::kLayerNorm:
        Pin(in, node.axis == kLastAxis ? last : node.axis);
        return KeepShape(in, out);
      case Kind::kSum:
      case Kind::kConcat:
        return Combine(node);
      case Kind::kReshape:
        return Reshape(node);
      case Kind::kTranspose:
        FixRank(in);
        FixRank(out);
        for (int axis = 0; axis <= last; ++axis)
          result.extents[axis] = ExtentsOf(in)[node.axes[axis]];
        return;
      case Kind::kLookup:
        Pin(out, last);
        return ranks_.Join(node.inputs.back(), out);
      case Kind::kReduceSum:
      case Kind::kReduceMean:
        if (graph_.values[in].rank() != result.rank()) return ranks_.Join(in, out);
        KeepShape(in, out);
        for (const int axis : node.axes) result.extents[axis] = Fixed(1);
        return;
      default:
        if (node.is_elementwise() || node.kind == Kind::kClamp || node.kind == Kind::kIdentity ||
            node.keeps == Node::Keeps::kShape) {
          return KeepShape(in, out);
        }
        if (node.keeps != Node::Keeps::kRank) return;
        for (const ValueId output : node.outputs) ranks_.Join(in, output);
    }
  }

  void KeepShape(ValueId in, ValueId out) {
    ranks_.Join(in, out);
    graph_.values[out].extents = ExtentsOf(in);
  }

  void Slide(const Node& node) {
    const Window& window = node.window;
    const ValueId out = node.outputs[0];
    std::vector<Extent>& extents = graph_.values[out].extents;
    const int rank = static_cast<int>(extents.size());
    const int channel_axis = window.channels_last ? rank - 1 : 1;
    if (node.kind == Kind::kConv) Pin(node.inputs[0], channel_axis);
    KeepShape(node.inputs[0], out);
    if (!window.global) FixRank(out);
    if (node.kind == Kind::kConv) extents[channel_axis] = Fixed(node.rows());
    for (int axis = 0; axis < rank - 2; ++axis) {
      Extent& extent = extents[axis + (window.channels_last ? 1 : 2)];
      if (window.global || extent.fixed()) {
        extent = Fixed(graph_.values[out].dims[&extent - extents.data()]);
      } else if (window.rounds_up) {
        extent = NewUnknown();
      } else {
        const int lost = window.padding == Window::Padding::kGiven
                             ? window.reach(axis) - window.pads[axis] - window.pads[rank - 2 + axis]
                             : 1;
        extent.offset += (window.strides[axis] - lost) * extent.divisor;
        extent.divisor *= window.strides[axis];
      }
    }
  }

  // The inputs of a Sum or Concat must agree, but for the axis that they are joined along.
  void Combine(const Node& node) {
    Value& result = graph_.values[node.outputs[0]];
    KeepShape(node.inputs[0], node.outputs[0]);
    bool all_fixed = true;
    for (const ValueId input : node.inputs) {
      ranks_.Join(input, node.outputs[0]);
      const std::vector<Extent> extents = ExtentsOf(input);
      for (int axis = 0; axis < result.rank(); ++axis) {
        if (extents[axis].fixed()) result.extents[axis] = extents[axis];
      }
      all_fixed = all_fixed && node.axis != kNone && extents[node.axis].fixed();
    }
    if (node.kind != Kind::kConcat) return;
    result.extents[node.axis] = all_fixed ? Fixed(result.dims[node.axis]) : NewUnknown();
  }

  void Reshape(const Node& node) {
    if (node.shape.empty()) return;
    const ValueId out = node.outputs[0];
    node.keeps == Node::Keeps::kRank ? ranks_.Join(node.inputs[0], out) : FixRank(out);
    for (int axis = 0; axis < std::ssize(node.shape); ++axis) {
      if (node.shape[axis] > 0) Pin(out, axis);
      if (node.shape[axis] == 0) graph_.values[out].extents[axis] = ExtentsOf(node.inputs[0])[axis];
    }
  }

  void Broadcast(const Node& node) {
    const ValueId out = node.outputs[0];
    Value& result = graph_.values[out];
    std::vector<ValueId> ranked;  // The inputs that can decide the result's rank.
    for (const ValueId input : node.inputs) {
      const Value& value = graph_.values[input];
      if (!value.is_constant || value.rank() > 1) ranked.push_back(input);
    }
    if (std::ranges::all_of(ranked, [&](ValueId id) { return HasFixedRank(id); })) FixRank(out);
    if (ranked.size() == 1) ranks_.Join(ranked[0], out);

    for (int from_end = 1; from_end <= result.rank(); ++from_end) {
      std::vector<Extent> longer;  // Those that are not sure to be 1.
      for (const ValueId input : node.inputs) {
        const std::vector<Extent> extents = ExtentsOf(input);
        if (from_end > std::ssize(extents) || extents.end()[-from_end] == Fixed(1)) continue;
        longer.push_back(extents.end()[-from_end]);
      }
      Extent& extent = result.extents.end()[-from_end];
      if (longer.empty() || std::ranges::any_of(longer, &Extent::fixed)) {
        extent = Fixed(result.dims.end()[-from_end]);
      } else if (std::ranges::count(longer, longer[0]) == std::ssize(longer)) {
        extent = longer[0];
      }
    }
  }

  Graph& graph_;
  DisjointSets ranks_;
  std::vector<std::optional<int64_t>> lengths_;  // Of the unknowns that have been pinned.
};

}  // namespace

void InferShapes(Graph& graph) { Inference(graph).Run(); }

}  // namespace quantscope::convert
