// Builds and judges nets until one is good enough.
//
// Before: a graph in which every node that could be int8 is marked so, and its statistics.
// After:  one written net, and how it did on the held-out samples.
//
// Placement rests on estimates, so each net is measured. One that is far worse than estimated has a
// layer that ruins it, which is found and left in float. One that misses the accuracy asked for
// sends the search further along the curve from fast to exact.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "convert/passes/draft.h"
#include "convert/passes/judge.h"

namespace quantscope::convert {

struct SearchProblem {
  const Graph& candidates;
  const Statistics& statistics;
  const Runtime& runtime;
  const Target& target;
  const Samples& samples;
  const Judge& judge;
  std::vector<RangeMethod> methods;
  const std::vector<bool>& excluded;  // By operator.
  std::optional<double> min_sqnr;
};

struct Attempt {
  Placement placement;
  Graph graph;
  Statistics statistics;
  std::vector<Histogram> before_rounding;  // By value.
  std::vector<double> expected_noise;      // By node.
  Method method = Method::kL2;
  std::shared_ptr<const StoredNet> net;
  Comparison comparison;
};

struct SearchResult {
  Attempt best;
  std::vector<Placement> curve;  // The others that it could have built.
};

SearchResult Search(const SearchProblem& problem);

}  // namespace quantscope::convert
