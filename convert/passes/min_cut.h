// Exact minimisation of a cost over boolean variables, as a minimum cut found by Dinic's method.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quantscope::convert {

class MinCut {
 public:
  using Variable = int;
  static constexpr Variable kTrue = 0;
  static constexpr Variable kFalse = 1;

  Variable AddVariable();

  // Charges `cost` if `set` is true and `clear` is false.
  void Charge(Variable set, Variable clear, double cost);
  // Charges `cost` once if any of `set` is true and any of `clear` is false.
  void Charge(std::span<const Variable> set, std::span<const Variable> clear, double cost);
  // Charges `cost`, which may be negative, if `variable` is true.
  void ChargeIf(Variable variable, double cost);
  void Imply(Variable premise, Variable consequence);

  // The cheapest assignment; among equals, the one with the fewest true variables.
  std::vector<bool> Solve();
  // The sum of the charges under an assignment that Solve gave.
  double CostOf(const std::vector<bool>& assignment) const;

 private:
  struct Edge {
    Variable to;
    int64_t capacity;
  };

  struct Term {
    Variable set;
    Variable clear;
    double cost;
  };

  void AddEdge(Variable from, Variable to, int64_t capacity);
  bool MeasureDepths();
  int64_t Push(Variable from, int64_t limit);

  std::vector<Term> terms_;
  std::vector<Edge> edges_;  // Edge i ^ 1 is the reverse of edge i.
  std::vector<std::vector<int>> leaving_{2};
  std::vector<int> depths_;
  std::vector<size_t> next_edges_;
};

}  // namespace quantscope::convert
