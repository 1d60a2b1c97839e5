// The channels of all values, in sets that must be scaled together for the net to compute the same.
//
// A set starts and ends at layers with weights, which can absorb any factor. It runs through nodes
// such as Relu, Sum and pools, and is pinned if it meets anything else.
#pragma once

#include <span>
#include <vector>

#include "convert/graph/arrays.h"
#include "convert/graph/disjoint_sets.h"

namespace quantscope::convert {

struct ChannelSet {
  bool pinned = false;
  double largest_divisor = kInfinity;
  double divisor = 1;
  double fill = 0;   // The largest share of its tensor's range that a member needs.
  double noise = 0;  // From rounding its members, at divisor 1.
};

class LinkedChannels {
 public:
  explicit LinkedChannels(const Graph& graph);

  std::vector<ChannelSet*> Of(ValueId value);
  std::span<ChannelSet> all() { return sets_; }
  bool HasPinned(ValueId value);
  Array Divisors(ValueId value);

 private:
  void Link(const Graph& graph, const Node& node);
  void Pin(ValueId value);

  std::vector<int64_t> firsts_;  // Each value's first channel, among those of all values.
  DisjointSets links_;
  std::vector<ChannelSet> sets_;
};

// Whether the node's weights can make up for a factor on each channel of its input, or its output.
inline bool AbsorbsInputScales(const Node& node) {
  return (node.has_matrix() && !node.tied) || node.kind == Kind::kAffine;
}
inline bool AbsorbsOutputScales(const Node& node) { return node.has_bias() && !node.tied; }

}  // namespace quantscope::convert
