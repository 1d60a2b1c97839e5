#include "convert/passes/search.h"

#include <numeric>

#include "convert/parallel.h"
#include "convert/passes/fit.h"
#include "convert/passes/weight_storage.h"

namespace quantscope::convert {
namespace {

// By default speed is given up until the net reaches this. It was set on the benchmark's nets.
constexpr double kDefaultDecibels = 24;
// Estimates are usually within 2 dB. A net with this many times the expected noise (5 dB) has a
// fault, which is worth finding unless the net is accurate anyway (35 dB).
constexpr double kFarWorse = 3;
constexpr double kHarmlessNoise = 3e-4;
constexpr double kLeastMending = 0.85;  // A culprit accounts for over a quarter of the excess.
constexpr int kMostCulprits = 8;
// Each attempt costs a fit, and these many narrow the curve down to a percent or two of the time.
constexpr int kMostAttempts = 6;
// Stored weights may add this much noise (27 dB) if every layer took its full share. Most take far
// less.
constexpr double kStorageBudget = 2e-3;

double Sum(std::span<const double> numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

class Searcher {
 public:
  explicit Searcher(const SearchProblem& problem)
      : problem_(problem),
        candidates_(problem.candidates),
        excluded_(problem.excluded),
        estimate_(EstimateNoise({candidates_, problem.statistics}, problem.target,
                                problem.methods[0], problem.samples.all)),
        allowed_(ToNoise(problem.min_sqnr.value_or(kDefaultDecibels))),
        storage_budget_(problem.min_sqnr ? allowed_ / 2 : kStorageBudget) {}

  SearchResult Run() { return {FindBest(), Placements().Curve()}; }

 private:
  Attempt FindBest() {
    Attempt attempt = BuildFirst();
    for (int round = 0; round < kMostCulprits && Mend(attempt);) ++round;
    // The share of labels that change is no measure of noise, and the user's ranges are the user's
    // affair, so the default does not insist then.
    const bool insists = !problem_.judge.judges_labels() &&
                         std::ranges::none_of(candidates_.values, [](const Value& value) {
                           return value.given_range.has_value();
                         });
    if (!problem_.min_sqnr && (!insists || Suffices(attempt))) return attempt;
    return FollowCurve(std::move(attempt));
  }

  PlacementProblem Placements() const { return {candidates_, problem_.target, estimate_}; }
  bool Suffices(const Attempt& attempt) const { return attempt.comparison.noise() <= allowed_; }

  Attempt BuildFirst() {
    const PlacementProblem placements = Placements();
    if (!problem_.min_sqnr) return Build(placements, placements.Balanced());
    const std::vector<Placement> curve = placements.Curve();
    return Build(placements, *std::ranges::find_if(curve, [&](const Placement& placement) {
                   return placement.noise <= allowed_;
                 }));
  }

  Attempt Build(const PlacementProblem& placements, const Placement& placement) {
    Draft draft{placements.Apply(placement), problem_.statistics};
    ChooseGrids(draft, problem_.target, problem_.methods[0], problem_.samples.all);
    ChooseStoredWeights(draft.graph, draft.statistics, excluded_, storage_budget_);
    std::vector<Histogram> before_rounding =
        FitWeights(draft.graph, problem_.runtime, problem_.samples.fitting);

    const bool has_ranges = std::ranges::any_of(draft.graph.nodes, &Node::int8);
    std::vector<Attempt> attempts(
        has_ranges ? problem_.methods.size() : 1,
        {.placement = placement, .graph = draft.graph, .expected_noise = NoiseByNode(draft)});
    const auto finish = [&](size_t index) {
      Attempt& attempt = attempts[index];
      attempt.method = problem_.methods[index].choose.method;
      if (index > 0)
        WidenRanges(attempt.graph, draft.statistics, problem_.target, problem_.methods[index]);
      attempt.net = problem_.target.Write(attempt.graph);
      attempt.comparison = problem_.judge.Assess(*attempt.net);
    };
    // Each loaded net takes as much memory as the float one.
    ParallelFor(attempts.size(), finish, /*shared=*/!problem_.judge.uses_every_core());
    Attempt best = std::move(*std::ranges::min_element(
        attempts, {}, [](const Attempt& attempt) { return attempt.comparison.noise(); }));
    best.statistics = std::move(draft.statistics);
    best.before_rounding = std::move(before_rounding);
    return best;
  }

  // Returns whether it found a layer to blame, and the net is much better without it.
  bool Mend(Attempt& attempt) {
    auto before = std::tuple(candidates_.nodes, excluded_);
    if (!BanCulprit(attempt)) return false;
    Attempt mended = BuildFirst();
    const bool helped = mended.comparison.noise() < kLeastMending * attempt.comparison.noise();
    if (helped) {
      attempt = std::move(mended);
    } else {
      std::tie(candidates_.nodes, excluded_) = std::move(before);
    }
    return helped;
  }

  bool BanCulprit(const Attempt& attempt) {
    const double measured = attempt.comparison.noise();
    if (problem_.judge.judges_labels() ||
        measured < std::max(kFarWorse * Sum(attempt.expected_noise), kHarmlessNoise))
      return false;
    const int index = FindCulprit(attempt.graph, attempt.expected_noise, measured, problem_.target,
                                  problem_.judge);
    if (index == kNone) return false;
    const Node& culprit = attempt.graph.nodes[index];
    const auto given = [&](ValueId value) {
      return attempt.graph.values[value].given_range.has_value();
    };
    if (std::ranges::any_of(culprit.inputs, given) || given(culprit.outputs[0])) return false;
    std::ranges::find(candidates_.nodes, culprit.origins, &Node::origins)
        ->KeepFloat("int8 ruined the outputs when it was tried");
    if (!culprit.int8()) excluded_[culprit.origins[0]] = true;
    return true;
  }

  // Narrows down the fastest placement that suffices. Each guess corrects the estimates by how far
  // out the last one was.
  Attempt FollowCurve(Attempt attempt) {
    const PlacementProblem placements = Placements();
    const std::vector<Placement> curve = placements.Curve();
    std::span<const Placement> open = curve;
    std::optional<Attempt> best;
    for (int round = 1;; ++round) {
      const double estimated = attempt.placement.noise;
      const double correction = attempt.comparison.noise() / std::max(estimated, 1e-30);
      if (Suffices(attempt)) {
        best = std::move(attempt);
        open = {open.begin(), std::ranges::find_if(
                                  open, [&](const Placement& p) { return p.noise <= estimated; })};
        if (!problem_.min_sqnr) break;
      } else {
        open = {std::ranges::find_if(open, [&](const Placement& p) { return p.noise < estimated; }),
                open.end()};
      }
      if (open.empty() || (best && round >= kMostAttempts)) break;
      // While nothing suffices, the steps grow, so that the search soon ends.
      const double margin = best ? 1 : std::exp2(round * round / 12.0);
      const auto guess = std::ranges::find_if(
          open, [&](const Placement& p) { return p.noise * correction * margin <= allowed_; });
      attempt = Build(placements, guess == open.end() ? open.back() : *guess);
    }
    if (best) return std::move(*best);
    storage_budget_ = 0;
    return Build(placements, curve.back());
  }

  const SearchProblem& problem_;
  Graph candidates_;
  std::vector<bool> excluded_;
  const NoiseEstimate estimate_;
  const double allowed_;
  double storage_budget_;
};

}  // namespace

SearchResult Search(const SearchProblem& problem) { return Searcher(problem).Run(); }

}  // namespace quantscope::convert
