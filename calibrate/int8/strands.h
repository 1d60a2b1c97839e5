// The channels of all values, in sets that must be scaled together for the net to compute the same.
//
// A strand starts and ends at layers with weights, which can absorb any factor. It runs through
// nodes such as Relu, Sum and pools, and is pinned if it meets anything else.
#pragma once

#include <span>
#include <vector>

#include "calibrate/int8/disjoint_sets.h"
#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

struct Strand {
  bool pinned = false;
  double largest_divisor = Interval::kInfinity;
  double divisor = 1;
  double fill = 0;   // The largest share of its tensor's range that a member takes.
  double noise = 0;  // From rounding its members, at divisor 1.
};

class Strands {
 public:
  // For a `bridged` value they describe the int8 form alone, which float nodes do not touch.
  Strands(const Graph& graph, const std::vector<bool>& bridged);

  std::vector<Strand*> Of(ValueId value);
  std::span<Strand> all() { return strands_; }
  void Pin(ValueId value);
  at::Tensor Divisors(ValueId value);

 private:
  void Join(const Graph& graph, const Node& node);

  std::vector<int64_t> firsts_;  // Each value's first channel, among those of all values.
  DisjointSets sets_;
  std::vector<Strand> strands_;
};

}  // namespace quantscope::int8
