#include "convert/passes/ranges.h"

#include "convert/graph/disjoint_sets.h"
#include "convert/parallel.h"

namespace quantscope::convert {
namespace {

// A Concat may cost an input two bits, which equalisation mostly wins back.
constexpr double kLargestWidening = 4;
// The tail's slope is read from this many of the largest values: enough for an error of a quarter.
constexpr double kTailValues = 16;

struct Family {
  std::vector<ValueId> members;
  Interval observed{0, 0};
  Interval clamp = kUnbounded;  // The producers rely on the range to carry it out.
  std::optional<Interval> given;

  void Absorb(const Family& other) {
    members.insert(members.end(), other.members.begin(), other.members.end());
    observed = observed.Union(other.observed);
    clamp = clamp.Intersection(other.clamp);
    if (other.given) given = other.given->Union(given.value_or(*other.given));
  }
};

class Families {
 public:
  Families(const Graph& graph, const Uses& uses, const Statistics& statistics)
      : sets_(graph.values.size()), families_(graph.values.size()) {
    for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
      if (!statistics[value].defined()) continue;
      families_[value] = {
          {value}, statistics[value].Observed(), kUnbounded, graph.values[value].given_range};
    }
    for (const Node& node : graph.nodes) {
      if (!node.int8()) continue;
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
  const bool output_given = families.Of(node.outputs[0]).given.has_value();
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    const Family& family = families.Of(input);
    if (output_given && uses.count(input) > 1) return false;
    return node.kind != Kind::kConcat ||
           (!family.given && family.clamp.Covers(observed) &&
            kLargestWidening * family.observed.width() >= observed.width());
  });
}

Interval RangeOf(const QuantParams& params) { return {params.min(), params.max()}; }

// In an exponential tail of slope b, the k-th largest value lies b log k below the largest, and the
// next record lies b beyond it on average.
QuantParams ChooseWithRoom(Histogram histogram, const ChooseOptions& choose, DataSize data) {
  const double values = static_cast<double>(histogram.count()) / data.repeats;
  const double tail = std::clamp(values / 4, 2.0, kTailValues);
  const double share = std::min(tail / values, 0.5);
  const double to_record = 1 / std::log(tail);
  const double below = std::min(histogram.min() - histogram.Quantile(share), 0.0) * to_record;
  const double above = std::max(histogram.max() - histogram.Quantile(1 - share), 0.0) * to_record;
  // An end that many values sit on, as zero or a white pixel, is a bound and needs no room.
  const double slack = (histogram.max() - histogram.min()) / 1024;
  const bool open_below = histogram.min() < 0 && below < -slack;
  const bool open_above = histogram.max() > 0 && above > slack;
  const auto times = static_cast<uint64_t>(std::lround(data.repeats));
  if (open_below) histogram.AddRepeated(histogram.min() + below, times);
  if (open_above) histogram.AddRepeated(histogram.max() + above, times);

  const QuantParams params = Choose(histogram, choose);
  if (!open_below && !open_above) return params;
  const double widening = 1 + std::pow(2 / (data.samples + 1), 2);
  return ParamsForRange(params.min() * widening, params.max() * widening, choose.grid);
}

class Chooser {
 public:
  Chooser(Graph& graph, const Statistics& statistics, const Target& target, RangeMethod method)
      : graph_(graph), uses_(graph), statistics_(statistics), target_(target), method_(method) {
    method_.choose.grid = target.activation_grid();
  }

  void Run(bool only_widen) {
    const std::vector<bool> quantized = QuantizedValues(graph_, uses_);
    Families families(graph_, uses_, statistics_);
    for (const Node& node : graph_.nodes) {
      if (PassesLevels(node)) families.Join(node);
    }
    ParallelFor(families.all().size(), [&](size_t index) {
      const Family& family = families.all()[index];
      if (family.members.empty() || !quantized[family.members[0]]) return;
      QuantParams params = ParamsOf(family);
      params.scale = target_.UsableActivationScale(params.scale);
      if (only_widen && params.scale <= graph_.values[family.members[0]].params.scale) return;
      for (const ValueId value : family.members) graph_.values[value].params = params;
    });
  }

 private:
  static bool PassesLevels(const Node& node) { return node.int8() && node.passes_levels(); }

  // What a MaxPool or a Relu discards needs no levels.
  bool IsUsed(ValueId value) const {
    const auto passes = [&](int reader) { return PassesLevels(graph_.nodes[reader]); };
    return uses_.is_output(value) || !std::ranges::all_of(uses_.readers(value), passes);
  }

  Histogram UsedValues(const Family& family) const {
    Histogram used;
    for (const ValueId value : family.members) {
      if (IsUsed(value)) used.Merge(*statistics_[value].histogram);
    }
    return used;
  }

  // A dump from elsewhere may cover more samples than were given.
  DataSize DataBehind(ValueId value) const {
    DataSize data = *method_.room_for;
    const double per_sample = static_cast<double>(graph_.values[value].size()) / graph_.samples;
    data.samples =
        std::max(data.samples, statistics_[value].histogram->count() / (per_sample * data.repeats));
    return data;
  }

  QuantParams ParamsOf(const Family& family) const {
    Interval range = family.given.value_or(family.observed);
    if (!family.given && statistics_[family.members[0]].histogram) {
      const Histogram used = UsedValues(family);
      const QuantParams params =
          method_.room_for ? ChooseWithRoom(used, method_.choose, DataBehind(family.members[0]))
                           : Choose(used, method_.choose);
      range = RangeOf(params);
      for (const ValueId value : family.members) {
        if (method_.room_for && IsUsed(value)) range = range.Union(statistics_[value].drift);
      }
      if (range == RangeOf(params) && family.clamp.Covers(range)) return params;
    }
    range = range.Intersection(family.clamp);
    return ParamsForRange(range.low, range.high, method_.choose.grid);
  }

  Graph& graph_;
  const Uses uses_;
  const Statistics& statistics_;
  const Target& target_;
  RangeMethod method_;
};

}  // namespace

void SeparateUnlikeRanges(Graph& graph, const Statistics& statistics) {
  const Uses uses(graph);
  Families families(graph, uses, statistics);
  for (Node& node : graph.nodes) {
    if (!node.int8() || !node.passes_levels()) continue;
    if (CanShare(node, uses, families)) {
      families.Join(node);
    } else {
      node.KeepFloat("its tensors cannot share one range");
    }
  }
}

void ChooseRanges(Graph& graph, const Statistics& statistics, const Target& target,
                  const RangeMethod& method) {
  Chooser(graph, statistics, target, method).Run(/*only_widen=*/false);
}

void WidenRanges(Graph& graph, const Statistics& statistics, const Target& target,
                 const RangeMethod& method) {
  Chooser(graph, statistics, target, method).Run(/*only_widen=*/true);
}

}  // namespace quantscope::convert
