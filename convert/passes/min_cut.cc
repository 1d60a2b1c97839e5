#include "convert/passes/min_cut.h"

#include <algorithm>
#include <cmath>

namespace quantscope::convert {
namespace {

// No sum of ordinary costs reaches it.
constexpr int64_t kUncuttable = int64_t{1} << 62;
constexpr double kLargestCost = 1e13;

}  // namespace

MinCut::Variable MinCut::AddVariable() {
  leaving_.emplace_back();
  return static_cast<Variable>(leaving_.size()) - 1;
}

void MinCut::AddEdge(Variable from, Variable to, int64_t capacity) {
  leaving_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, capacity});
  leaving_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

void MinCut::Charge(Variable set, Variable clear, double cost) {
  terms_.push_back({set, clear, cost});
  AddEdge(set, clear, std::llround(std::fmin(cost, kLargestCost)));
}

void MinCut::Charge(std::span<const Variable> set, std::span<const Variable> clear, double cost) {
  const Variable any_set = AddVariable();
  const Variable all_set = AddVariable();
  for (const Variable variable : set) Imply(variable, any_set);
  for (const Variable variable : clear) Imply(all_set, variable);
  Charge(any_set, all_set, cost);
}

void MinCut::ChargeIf(Variable variable, double cost) {
  if (cost >= 0) return Charge(variable, kFalse, cost);
  // A cut has no negative costs, so the false side is charged and the sum is corrected.
  Charge(kTrue, variable, -cost);
  terms_.push_back({kTrue, kFalse, cost});
}

double MinCut::CostOf(const std::vector<bool>& assignment) const {
  double total = 0;
  for (const auto& [set, clear, cost] : terms_) {
    if (assignment[set] && !assignment[clear]) total += cost;
  }
  return total;
}

void MinCut::Imply(Variable premise, Variable consequence) {
  AddEdge(premise, consequence, kUncuttable);
}

bool MinCut::MeasureDepths() {
  depths_.assign(leaving_.size(), -1);
  depths_[kTrue] = 0;
  std::vector<Variable> queue{kTrue};
  for (size_t head = 0; head < queue.size(); ++head) {
    for (const int index : leaving_[queue[head]]) {
      const Edge& edge = edges_[index];
      if (edge.capacity == 0 || depths_[edge.to] >= 0) continue;
      depths_[edge.to] = depths_[queue[head]] + 1;
      queue.push_back(edge.to);
    }
  }
  return depths_[kFalse] >= 0;
}

int64_t MinCut::Push(Variable from, int64_t limit) {
  if (from == kFalse) return limit;
  for (size_t& next = next_edges_[from]; next < leaving_[from].size(); ++next) {
    const int index = leaving_[from][next];
    Edge& edge = edges_[index];
    if (edge.capacity == 0 || depths_[edge.to] != depths_[from] + 1) continue;
    if (const int64_t flow = Push(edge.to, std::min(limit, edge.capacity))) {
      edge.capacity -= flow;
      edges_[index ^ 1].capacity += flow;
      return flow;
    }
  }
  return 0;
}

std::vector<bool> MinCut::Solve() {
  while (MeasureDepths()) {
    next_edges_.assign(leaving_.size(), 0);
    while (Push(kTrue, kUncuttable) > 0) {
    }
  }
  std::vector<bool> assignment;
  assignment.reserve(depths_.size());
  for (const int depth : depths_) assignment.push_back(depth >= 0);
  return assignment;
}

}  // namespace quantscope::convert
