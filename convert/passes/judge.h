// Runs finished nets in their real runtime, and compares them with the user's.
#pragma once

#include <span>
#include <vector>

#include "convert/passes/compare.h"
#include "convert/target.h"

namespace quantscope::convert {

class Judge {
 public:
  // The batches must outlive it.
  Judge(const Graph& graph, const StoredNet& original, std::span<const Batch> batches);

  std::span<const OutputPart> parts() const { return parts_; }
  bool judges_labels() const;
  bool uses_every_core() const { return uses_every_core_; }

  Comparison Assess(const StoredNet& net) const;

  // Throws Error unless the graph, run node by node in float, computes what the user's net does.
  void RequireFaithful(const Graph& graph, const Runtime& runtime) const;

 private:
  std::span<const Batch> batches_;
  std::vector<Outputs> expected_;
  std::vector<OutputPart> parts_;
  bool uses_every_core_;
};

// Finds the node that makes a fitted graph far noisier than `expected`, which is by node.
//
// It bisects on the number of leading nodes that keep their precision, with the rest in float.
// Since these nets run in the real engine, the cause can be anything. Returns kNone if no one node
// accounts for much of the excess.
int FindCulprit(const Graph& graph, std::span<const double> expected, double measured,
                const Target& target, const Judge& judge);

// The least time that each of two nets takes for the batch. They take turns, so that whatever else
// the machine is doing slows them alike.
std::pair<double, double> SecondsTakingTurns(const StoredNet& first, const StoredNet& second,
                                             const Batch& batch);

}  // namespace quantscope::convert
