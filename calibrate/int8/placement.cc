#include "calibrate/int8/placement.h"

#include "calibrate/int8/cost.h"
#include "calibrate/int8/layout.h"
#include "calibrate/int8/min_cut.h"

namespace quantscope::int8 {
namespace {

using Variable = MinCut::Variable;

// A layer stays float if its share of the noise is this many times the share of time it saves.
constexpr double kOutsized = 4;
// The noise is counted as no less than this (40 dB), so a net that is accurate enough stays fast,
// and as no more than this (20 dB), so a ruinous layer is never worth its speed.
constexpr Interval kNoiseReference{1e-4, 1e-2};
// The cost model is rough. A change must promise this much to be made.
constexpr double kDoubt = 1.05;

struct Choice {
  bool transposed = false;
  bool int8 = false;
};

// The int8 convolutions and pools are fast only channels-last, and what follows them must match,
// since there is no int8 transposition.
std::vector<bool> Int8NeedsTransposing(const Graph& graph) {
  std::vector<bool> is_image(graph.values.size());
  std::vector<bool> needs;
  for (const Node& node : graph.nodes) {
    const Sides sides = TransposableSides(graph, node);
    const bool spatial = node.kind == Kind::kConv || node.kind == Kind::kAffine || node.is_pool();
    needs.push_back(sides.any() && (spatial || std::ranges::any_of(node.inputs, [&](ValueId value) {
                                      return is_image[value];
                                    })));
    for (const ValueId value : node.outputs) is_image[value] = needs.back() && sides.outputs;
  }
  return needs;
}

class Problem {
 public:
  Problem(const Graph& graph, const NoiseEstimate& noise)
      : graph_(graph),
        uses_(graph),
        noise_(noise),
        needs_transposing_(Int8NeedsTransposing(graph)) {
    for (const Node& node : graph.nodes) {
      costs_.push_back(CostOf(graph, node));
      sides_.push_back(TransposableSides(graph, node));
    }
  }

  // Minimises time + price * noise.
  std::vector<Choice> Solve(double price) const {
    MinCut cut;
    std::vector<Variable> transposed;
    std::vector<Variable> int8;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      transposed.push_back(sides_[index].any() ? cut.AddVariable() : MinCut::kFalse);
      int8.push_back(graph_.nodes[index].int8 ? cut.AddVariable() : MinCut::kFalse);
      const NodeCost& cost = costs_[index];
      cut.ChargeIf(transposed[index], kDoubt * cost.transposed - cost.as_given);
      if (needs_transposing_[index]) cut.Imply(int8[index], transposed[index]);
      const double in_float = needs_transposing_[index] ? kDoubt * cost.transposed : cost.as_given;
      cut.ChargeIf(int8[index], kDoubt * cost.int8 - in_float + price * OwnNoise(index));
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const Value& value = graph_.values[id];
      if (value.is_constant || !value.is_float) continue;
      const int producer = uses_.producer(id);
      const bool written = producer != kNone;
      const std::vector<Variable> writer{written ? int8[producer] : MinCut::kFalse};
      std::vector<Variable> layouts{written && sides_[producer].outputs ? transposed[producer]
                                                                        : MinCut::kFalse};
      std::vector<Variable> readers;
      for (const int reader : uses_.readers(id)) {
        layouts.push_back(sides_[reader].inputs ? transposed[reader] : MinCut::kFalse);
        readers.push_back(int8[reader]);
      }
      if (uses_.is_output(id)) {
        layouts.push_back(MinCut::kFalse);
        readers.push_back(MinCut::kFalse);
      }
      cut.Charge(layouts, layouts, TransposeCost(value));
      cut.Charge(readers, writer, QuantizeCost(value) + price * noise_.values[id]);
      if (written && graph_.nodes[producer].kind != Kind::kFC)
        cut.Charge(writer, readers, DequantizeCost(value));
    }
    const std::vector<bool> solution = cut.Solve();
    std::vector<Choice> choices;
    choices.reserve(int8.size());
    for (size_t index = 0; index < int8.size(); ++index) {
      choices.push_back({solution[transposed[index]], solution[int8[index]]});
    }
    return choices;
  }

  double Time(const std::vector<Choice>& choices) const {
    double time = 0;
    for (size_t index = 0; index < choices.size(); ++index) {
      const auto [transposed, int8] = choices[index];
      time += int8         ? costs_[index].int8
              : transposed ? costs_[index].transposed
                           : costs_[index].as_given;
    }
    return time;
  }

  double Noise(const std::vector<Choice>& choices) const {
    double noise = 0;
    for (size_t index = 0; index < choices.size(); ++index) {
      if (choices[index].int8) noise += OwnNoise(index);
    }
    const auto is_int8 = [&](int node) { return node != kNone && choices[node].int8; };
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (!is_int8(uses_.producer(id)) && std::ranges::any_of(uses_.readers(id), is_int8)) {
        noise += noise_.values[id];
      }
    }
    return noise;
  }

 private:
  double OwnNoise(size_t index) const {
    const Node& node = graph_.nodes[index];
    if (!node.int8 || node.passes_levels()) return 0;
    return noise_.weights[index] + noise_.values[node.outputs[0]];
  }

  const Graph& graph_;
  const Uses uses_;
  const NoiseEstimate& noise_;
  const std::vector<bool> needs_transposing_;
  std::vector<NodeCost> costs_;
  std::vector<Sides> sides_;
};

}  // namespace

void Place(Graph& graph, const NoiseEstimate& noise) {
  const Problem problem(graph, noise);
  const std::vector<Choice> fastest = problem.Solve(0);
  std::vector<Choice> choices = fastest;
  // Once the worst layers are out, the next stand out against less noise.
  for (int round = 0; round < 3; ++round) {
    const double reference =
        std::clamp(problem.Noise(choices), kNoiseReference.low, kNoiseReference.high);
    choices = problem.Solve(problem.Time(fastest) / (kOutsized * reference));
  }
  for (size_t index = 0; index < choices.size(); ++index) {
    Node& node = graph.nodes[index];
    node.transposed = choices[index].transposed;
    if (!node.int8 || choices[index].int8) continue;
    node.KeepFloat(fastest[index].int8 ? "int8 would add outsized error" : "int8 would be slower");
  }
}

void TransposeForInt8(Graph& graph) {
  const std::vector<bool> needs = Int8NeedsTransposing(graph);
  for (size_t index = 0; index < needs.size(); ++index) {
    graph.nodes[index].transposed = graph.nodes[index].int8 && needs[index];
  }
}

}  // namespace quantscope::int8
