#include "convert/passes/judge.h"

#include <chrono>
#include <numeric>

#include "convert/evaluation.h"
#include "convert/parallel.h"
#include "quant/fail.h"

namespace quantscope::convert {

Judge::Judge(const Graph& graph, const StoredNet& original, std::span<const Batch> batches)
    : batches_(batches), expected_(Run(original)), parts_(DivideOutputs(graph, expected_)) {}

bool Judge::judges_labels() const {
  return !parts_.empty() && !expected_[0][parts_[0].output].is_float();
}

// A net that keeps state starts afresh, and so meets the batches as the user's did.
std::vector<Outputs> Judge::Run(const StoredNet& net) const {
  const std::unique_ptr<LoadedNet> loaded = net.Load();
  std::vector<Outputs> outputs;
  for (const Batch& batch : batches_) {
    InterruptCheck::Poll();
    outputs.push_back(loaded->Run(batch));
  }
  return outputs;
}

Comparison Judge::Assess(const StoredNet& net) const {
  const std::vector<Outputs> actual = Run(net);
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
  const std::array nets{first.Load(), second.Load()};
  std::array least{kInfinity, kInfinity};
  const auto deadline = Clock::now() + std::chrono::milliseconds(60);
  // The first turn pays for setting up, so there are at least three.
  for (int turn = 0; turn < 3 || Clock::now() < deadline; ++turn) {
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
