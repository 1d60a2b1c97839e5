// Decides which nodes run in int8 and which run channels-last.
//
// Before: every node that could be int8 is marked so.
// After:  those are left that minimise time + price * noise, for some price of noise.
//
// Both choices are boolean variables, and every cost (a node's time, a conversion between
// neighbours that differ, the noise that a rounding adds) has the form that a minimum cut minimises
// exactly. Raising the price leads from the fastest net to the float one.
#pragma once

#include <vector>

#include "convert/graph/graph.h"
#include "convert/target.h"

namespace quantscope::convert {

// The noise that each rounding would add to the net's outputs, relative to their power.
struct NoiseEstimate {
  std::vector<double> values;
  std::vector<bool> rescaled;  // By value: its figure counts on an Affine before it is quantized.
  std::vector<double> nodes;   // From their weights, and from roundings that they alone see.
};

inline constexpr std::string_view kTooNoisy = "int8 would add outsized error";
inline constexpr std::string_view kTooSlow = "int8 would be slower";
inline constexpr std::string_view kTooSlowWithoutVnni = "int8 would be slower without VNNI";

struct Placement {
  std::vector<bool> int8;  // By node, as is the next.
  std::vector<bool> transposed;
  double time = 0;
  double noise = 0;
  bool is_for_weaker_processor = false;
};

class PlacementProblem {
 public:
  // The arguments must outlive it.
  PlacementProblem(const Graph& candidates, const Target& target, const NoiseEstimate& noise);

  // Leaves in float the layers whose share of the noise is far above the share of time they save,
  // as long as most of the time that int8 can save is kept. If that would be slower than float on
  // a weaker processor, it is chosen for that processor instead.
  Placement Balanced() const;
  // The placements that some price chooses, from the fastest to one without noise.
  std::vector<Placement> Curve() const;

  double NoiseOf(const std::vector<bool>& int8) const;

  // Gives a reason to each candidate that is left in float.
  Graph Apply(const Placement& placement) const;

 private:
  // With `given`, it only works out that placement's time.
  Placement Solve(double price, const Placement* given = nullptr) const;
  Placement BalancedHere() const;
  Placement Exact() const;
  void AddBetween(const Placement& fast, const Placement& exact,
                  std::vector<Placement>& curve) const;
  double OwnNoise(size_t index) const;
  bool RoundsItsResult(int node) const;

  const Graph& graph_;
  const Uses uses_;
  const Target& target_;
  const NoiseEstimate& noise_;
  const std::vector<NodeOptions> options_;
  std::vector<ConversionTimes> conversions_;  // By value.
  Placement fastest_;
};

}  // namespace quantscope::convert
