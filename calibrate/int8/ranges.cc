#include "calibrate/int8/ranges.h"

#include <optional>

#include "calibrate/int8/disjoint_sets.h"
#include "calibrate/int8/engine.h"
#include "calibrate/parallel.h"

namespace quantscope::int8 {
namespace {

// A Concat may cost an input two bits, which equalisation mostly wins back.
constexpr double kLargestWidening = 4;

struct Family {
  std::vector<ValueId> members;
  Interval observed{0, 0};
  Interval clamp = kUnbounded;  // The producers rely on the range to carry it out.
  std::optional<Interval> override;

  void Absorb(const Family& other) {
    members.insert(members.end(), other.members.begin(), other.members.end());
    observed = observed.Union(other.observed);
    clamp = clamp.Intersection(other.clamp);
    if (other.override) override = other.override->Union(override.value_or(*other.override));
  }
};

class Families {
 public:
  Families(const Graph& graph, const Uses& uses, const RangeSources& sources)
      : sets_(graph.values.size()), families_(graph.values.size()) {
    for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
      if (sources.histograms[value]) families_[value] = {{value}, sources.Observed(value)};
    }
    for (const auto& [value, range] : sources.overrides) families_[value].override = range;
    for (const Node& node : graph.nodes) {
      if (!node.int8) continue;
      if (!node.passes_levels()) {
        families_[node.outputs[0]].clamp = node.clamp;
      } else if (node.kind != Kind::kConcat && uses.count(node.inputs[0]) == 1) {
        families_[node.inputs[0]].observed = {0, 0};  // Only what the node keeps matters.
      }
    }
  }

  const Family& Of(ValueId value) { return families_[sets_.Find(value)]; }

  void Join(const Node& node) {
    for (const ValueId input : node.inputs) {
      const auto [root, other] = std::minmax({sets_.Find(input), sets_.Find(node.outputs[0])});
      if (root == other) continue;
      families_[root].Absorb(std::exchange(families_[other], {}));
      sets_.Join(root, other);
    }
  }

  const std::vector<Family>& all() const { return families_; }

 private:
  DisjointSets sets_;
  std::vector<Family> families_;
};

bool CanShare(const Node& node, const Uses& uses, Families& families) {
  Interval observed{0, 0};
  for (const ValueId input : node.inputs) observed = observed.Union(families.Of(input).observed);
  const bool output_overridden = families.Of(node.outputs[0]).override.has_value();
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    const Family& family = families.Of(input);
    if (output_overridden && uses.count(input) > 1) return false;
    return node.kind != Kind::kConcat ||
           (!family.override && family.clamp.Intersection(observed) == observed &&
            kLargestWidening * family.observed.width() >= observed.width());
  });
}

QuantParams ParamsOf(const Family& family, const Histogram& histogram,
                     const ChooseOptions& options) {
  Interval range = family.override.value_or(Interval{});
  if (!family.override) {
    const QuantParams params = Choose(histogram, options);
    range = {params.min(), params.max()};
    if (family.clamp.Intersection(range) == range) return params;
  }
  range = range.Intersection(family.clamp);
  return ParamsForRange(range.low, range.high);
}

}  // namespace

Interval RangeSources::Observed(ValueId value) const {
  return Interval{histograms[value]->min(), histograms[value]->max()}.Union({0, 0});
}

void SeparateUnlikeRanges(Graph& graph, const RangeSources& sources) {
  const Uses uses(graph);
  Families families(graph, uses, sources);
  for (Node& node : graph.nodes) {
    if (!node.int8 || !node.passes_levels()) continue;
    if (CanShare(node, uses, families)) {
      families.Join(node);
    } else {
      node.KeepFloat("its tensors cannot share one range");
    }
  }
}

std::vector<QuantParams> ChooseParams(const Graph& graph, const RangeSources& sources,
                                      const ChooseOptions& options) {
  const Uses uses(graph);
  const std::vector<bool> quantized = QuantizedValues(graph, uses);
  const auto passes = [&](const Node& node) { return node.int8 && node.passes_levels(); };
  Families families(graph, uses, sources);
  for (const Node& node : graph.nodes) {
    if (passes(node)) families.Join(node);
  }

  std::vector<QuantParams> params(graph.values.size());
  ParallelFor(families.all().size(), [&](size_t index) {
    const Family& family = families.all()[index];
    if (family.members.empty() || !quantized[family.members[0]]) return;
    // What a MaxPool or a Relu discards needs no levels.
    Histogram used;
    for (const ValueId value : family.members) {
      if (uses.is_output(value) || std::ranges::any_of(uses.readers(value), [&](int reader) {
            return !passes(graph.nodes[reader]);
          })) {
        used.Merge(*sources.histograms[value]);
      }
    }
    QuantParams shared = ParamsOf(family, used, options);
    shared.scale = StableScale(shared.scale);
    for (const ValueId value : family.members) params[value] = shared;
  });
  return params;
}

}  // namespace quantscope::int8
