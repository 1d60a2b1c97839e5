#include "convert/passes/judge.h"

#include <chrono>
#include <numeric>

#include "convert/evaluation.h"
#include "convert/parallel.h"
#include "quant/fail.h"

namespace quantscope::convert {

Judge::Judge(const Graph& graph, const StoredNet& original, std::span<const Batch> batches)
    : batches_(batches) {
  const std::unique_ptr<LoadedNet> net = original.Load();
  uses_every_core_ = net->is_reentrant();
  expected_ = RunEach(*net, batches);
  parts_ = DivideOutputs(graph, expected_);
}

bool Judge::judges_labels() const {
  return !parts_.empty() && !expected_[0][parts_[0].output].is_float();
}

Comparison Judge::Assess(const StoredNet& net) const {
  // A net that keeps state starts afresh, and so meets the batches as the user's did.
  const std::vector<Outputs> actual = RunEach(*net.Load(), batches_);
  Comparer comparer(parts_);
  for (size_t batch = 0; batch < actual.size(); ++batch)
    comparer.Add(expected_[batch], actual[batch]);
  return comparer.Result();
}

void Judge::RequireFaithful(const Graph& graph, const Runtime& runtime) const {
  Evaluation evaluation(graph, runtime, batches_[0]);
  evaluation.RunAll([](ValueId, const Tensor&) {});
  const Outputs outputs = evaluation.Outputs();
  for (const OutputPart& part : parts_) {
    if (AreAlike(expected_[0][part.output], outputs[part.output])) continue;
    Fail(
        "the net cannot be converted: output '{}' changes from run to run, or when its operators "
        "are run one by one",
        graph.values[graph.outputs[part.output]].name);
  }
}

int FindCulprit(const Graph& graph, std::span<const double> expected, double measured,
                const Target& target, const Judge& judge) {
  std::vector<int> suspects;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (graph.nodes[index].precision != Precision::kFloat) suspects.push_back(index);
  }
  // Estimates can be this far out with no fault behind it.
  constexpr double kAllowance = 2;
  const auto excess_of = [&](size_t kept) {
    Graph trial = graph;
    for (const int index : std::span(suspects).subspan(kept))
      trial.nodes[index].precision = Precision::kFloat;
    return judge.Assess(*target.Write(trial)).noise() -
           kAllowance * std::accumulate(expected.begin(), expected.begin() + suspects[kept], 0.0);
  };
  const double excess =
      measured - kAllowance * std::accumulate(expected.begin(), expected.end(), 0.0);
  std::pair<size_t, double> sound{0, 0};
  std::pair<size_t, double> spoilt{suspects.size(), excess};
  while (sound.first + 1 < spoilt.first) {
    const size_t middle = std::midpoint(sound.first, spoilt.first);
    const double found = excess_of(middle);
    (found > excess / 2 ? spoilt : sound) = {middle, found};
  }
  return !suspects.empty() && spoilt.second - sound.second > excess / 4 ? suspects[sound.first]
                                                                        : kNone;
}

std::pair<double, double> SecondsTakingTurns(const StoredNet& first, const StoredNet& second,
                                             const Batch& batch) {
  using Clock = std::chrono::steady_clock;
  std::array<std::unique_ptr<LoadedNet>, 2> nets;
  ParallelFor(nets.size(), [&](size_t index) {
    nets[index] = (index == 0 ? first : second).Load();
    nets[index]->Run(batch);  // The first run pays for setting up.
  });
  std::array least{kInfinity, kInfinity};
  const auto began = Clock::now();
  const auto has_time = [&](int turn) {
    return Clock::now() - began < std::chrono::milliseconds(turn < 2 ? 250 : 60);
  };
  for (int turn = 0; turn == 0 || has_time(turn); ++turn) {
    for (size_t index = 0; index < nets.size(); ++index) {
      InterruptCheck::Poll();
      const auto start = Clock::now();
      nets[index]->Run(batch);
      least[index] =
          std::min(least[index], std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
  return {least[0], least[1]};
}

}  // namespace quantscope::convert
