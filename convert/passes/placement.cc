#include "convert/passes/placement.h"

#include <algorithm>

#include "convert/passes/compare.h"
#include "convert/passes/min_cut.h"

namespace quantscope::convert {
namespace {

using Variable = MinCut::Variable;

// A layer stays float if its share of the noise is this many times the share of time it saves: one
// decibel is then worth 7% of the time.
constexpr double kOutsized = 3.5;
// The noise is counted as no less than this (40 dB), so a net that is accurate enough stays fast,
// and as no more than this (20 dB), so a ruinous layer is never worth its speed.
constexpr Interval kNoiseReference{1e-4, 1e-2};
// Even so, whoever asks for int8 wants speed. Only these shares of the time that it can save are
// given back, to reach a good accuracy and then to go beyond it. They were set on the benchmark's
// nets.
constexpr double kGoodDecibels = 29;
constexpr double kShareToGetGood = 1.0 / 3;
constexpr double kShareOnceGood = 0.1;
// A step that removes this much of the noise (5 dB) at once takes out a ruinous layer, and is
// made at any cost while the net is not yet good.
constexpr double kRuinous = 3;
// The times are rough. A change must promise this much to be made.
constexpr double kDoubt = 1.05;
// The curve is not refined between placements whose noise differs by less than this (0.2 dB).
constexpr double kLeastNoiseRatio = 1.05;

}  // namespace

PlacementProblem::PlacementProblem(const Graph& candidates, const Target& target,
                                   const NoiseEstimate& noise)
    : graph_(candidates),
      uses_(candidates),
      target_(target),
      noise_(noise),
      options_(target.OptionsFor(candidates)) {
  for (ValueId value = 0; value < std::ssize(graph_.values); ++value) {
    ConversionTimes& times = conversions_.emplace_back(target.TimesFor(graph_.values[value]));
    if (noise.rescaled[value]) times.quantize += times.rescale;
  }
  fastest_ = Solve(0);
}

// Such a node's output costs noise even if only float nodes read it.
bool PlacementProblem::RoundsItsResult(int node) const {
  return node != kNone && options_[node].result == Result::kInt8;
}

double PlacementProblem::OwnNoise(size_t index) const {
  const Node& node = graph_.nodes[index];
  if (!node.int8() || node.passes_levels()) return 0;
  return noise_.nodes[index] + (RoundsItsResult(index) ? noise_.values[node.outputs[0]] : 0);
}

Placement PlacementProblem::Solve(double price, const Placement* given) const {
  MinCut cut;
  std::vector<Variable> transposed;
  std::vector<Variable> int8;
  double float_time = 0;  // The cut charges only what each choice changes.
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const NodeOptions& node = options_[index];
    const auto choice = [&](bool is_open, std::vector<bool> Placement::* which) {
      if (given != nullptr) return (given->*which)[index] ? MinCut::kTrue : MinCut::kFalse;
      return is_open ? cut.AddVariable() : MinCut::kFalse;
    };
    transposed.push_back(choice(node.transposable.any(), &Placement::transposed));
    int8.push_back(choice(graph_.nodes[index].int8(), &Placement::int8));
    float_time += node.float_time;
    cut.ChargeIf(transposed[index], kDoubt * node.transposed_time - node.float_time);
    if (node.int8_is_transposed) cut.Imply(int8[index], transposed[index]);
    const double in_float =
        node.int8_is_transposed ? kDoubt * node.transposed_time : node.float_time;
    cut.ChargeIf(int8[index], kDoubt * node.int8_time - in_float + price * OwnNoise(index));
  }
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (graph_.values[id].is_constant || !graph_.values[id].is_float) continue;
    const int producer = uses_.producer(id);
    const NodeOptions* source = producer == kNone ? nullptr : &options_[producer];
    const std::vector<Variable> in_float{MinCut::kFalse};
    const std::vector writer =
        source && source->result != Result::kFloat ? std::vector{int8[producer]} : in_float;
    std::vector layouts =
        source && source->transposable.outputs ? std::vector{transposed[producer]} : in_float;
    std::vector<Variable> readers;
    for (const int reader : uses_.readers(id)) {
      layouts.push_back(options_[reader].transposable.inputs ? transposed[reader] : MinCut::kFalse);
      readers.push_back(int8[reader]);
    }
    if (uses_.is_output(id)) {
      layouts.push_back(MinCut::kFalse);
      readers.push_back(MinCut::kFalse);
    }
    cut.Charge(layouts, layouts, conversions_[id].transpose);
    cut.Charge(readers, writer, conversions_[id].quantize);
    cut.Charge(readers, RoundsItsResult(producer) ? writer : in_float, price * noise_.values[id]);
    if (RoundsItsResult(producer)) cut.Charge(writer, readers, conversions_[id].dequantize);
  }
  const std::vector<bool> solution = cut.Solve();
  Placement placement;
  for (size_t index = 0; index < int8.size(); ++index) {
    placement.int8.push_back(solution[int8[index]]);
    placement.transposed.push_back(solution[transposed[index]]);
  }
  placement.noise = NoiseOf(placement.int8);
  placement.time = float_time + cut.CostOf(solution) - price * placement.noise;
  return placement;
}

double PlacementProblem::NoiseOf(const std::vector<bool>& int8) const {
  const auto is_int8 = [&](int node) { return int8[node]; };
  double noise = 0;
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    if (is_int8(index)) noise += OwnNoise(index);
  }
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    const bool counted = RoundsItsResult(uses_.producer(id)) && is_int8(uses_.producer(id));
    if (!counted && std::ranges::any_of(uses_.readers(id), is_int8)) noise += noise_.values[id];
  }
  return noise;
}

Placement PlacementProblem::Balanced() const {
  Placement placement = BalancedHere();
  const std::unique_ptr<Target> weaker = target_.OnWeakerProcessor();
  if (!weaker) return placement;
  const PlacementProblem there(graph_, *weaker, noise_);
  const std::vector<bool> none(placement.int8.size());
  const Placement as_given{none, none};
  if (there.Solve(0, &placement).time <= there.Solve(0, &as_given).time) return placement;
  placement = there.BalancedHere();
  placement = Solve(0, &placement);
  placement.is_for_weaker_processor = true;
  return placement;
}

Placement PlacementProblem::BalancedHere() const {
  Placement placement = fastest_;
  // Once the worst layers are out, the next stand out against less noise.
  for (int round = 0; round < 3; ++round) {
    const double reference = std::clamp(placement.noise, kNoiseReference.low, kNoiseReference.high);
    placement = Solve(fastest_.time / (kOutsized * reference));
  }
  const std::vector<Placement> curve = Curve();
  const double saving = curve.back().time - fastest_.time;
  const Placement* chosen = &curve.front();
  for (const Placement& next : curve) {
    const bool good = chosen->noise <= ToNoise(kGoodDecibels);
    const bool worth_it = next.noise >= placement.noise;
    const bool affordable =
        next.time <= fastest_.time + (good ? kShareOnceGood : kShareToGetGood) * saving;
    const bool rescues =
        !good && kRuinous * next.noise < chosen->noise && (worth_it || next.noise > 0);
    if (!(worth_it && affordable) && !rescues) break;
    chosen = &next;
  }
  return kDoubt * chosen->time < curve.back().time ? *chosen : curve.back();
}

// At the price where two placements cost the same, any that costs less lies between them.
void PlacementProblem::AddBetween(const Placement& fast, const Placement& exact,
                                  std::vector<Placement>& curve) const {
  if (fast.noise <= kLeastNoiseRatio * exact.noise || fast.time >= exact.time) return;
  const Placement middle = Solve((exact.time - fast.time) / (fast.noise - exact.noise));
  if (middle.noise >= fast.noise || middle.noise <= exact.noise) return;
  AddBetween(fast, middle, curve);
  curve.push_back(middle);
  AddBetween(middle, exact, curve);
}

Placement PlacementProblem::Exact() const {
  Graph in_float = graph_;
  for (Node& node : in_float.nodes) node.precision = Precision::kFloat;
  return PlacementProblem(in_float, target_, noise_).fastest_;
}

std::vector<Placement> PlacementProblem::Curve() const {
  const Placement exact = Exact();
  std::vector<Placement> curve{fastest_};
  AddBetween(fastest_, exact, curve);
  if (exact.int8 != fastest_.int8) curve.push_back(exact);
  return curve;
}

Graph PlacementProblem::Apply(const Placement& placement) const {
  Graph graph = graph_;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    node.transposed = placement.transposed[index];
    if (!node.int8() || placement.int8[index]) continue;
    const std::string_view held_back =
        placement.is_for_weaker_processor ? kTooSlowWithoutVnni : kTooNoisy;
    node.KeepFloat(std::string(fastest_.int8[index] ? held_back : kTooSlow));
  }
  return graph;
}

}  // namespace quantscope::convert
