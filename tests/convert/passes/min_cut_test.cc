#include "convert/passes/min_cut.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace quantscope::convert {
namespace {

TEST(MinCut, MatchesExhaustiveSearch) {
  struct Term {
    std::vector<MinCut::Variable> set, clear;
    int cost;
  };
  constexpr int kVariables = 10;  // With the two constants.
  std::mt19937 random(1);
  const auto some = [&] {
    std::vector<MinCut::Variable> variables(1 + random() % 3);
    for (auto& variable : variables) variable = static_cast<int>(random() % kVariables);
    return variables;
  };
  for (int trial = 0; trial < 100; ++trial) {
    MinCut cut;
    while (cut.AddVariable() + 1 < kVariables) {
    }
    std::vector<Term> terms(20);
    for (Term& term : terms) {
      term = {some(), some(), static_cast<int>(random() % 100)};
      cut.Charge(term.set, term.clear, term.cost);
    }
    const auto total = [&](const auto& is_true) {
      int sum = 0;
      for (const Term& term : terms) {
        if (std::ranges::any_of(term.set, is_true) && !std::ranges::all_of(term.clear, is_true))
          sum += term.cost;
      }
      return sum;
    };
    int least = std::numeric_limits<int>::max();
    for (int bits = 1 << MinCut::kTrue; bits < 1 << kVariables; bits += 4) {
      least = std::min(least, total([&](int variable) { return (bits >> variable & 1) != 0; }));
    }
    const std::vector<bool> solution = cut.Solve();
    EXPECT_EQ(total([&](int variable) { return solution[variable]; }), least);
    EXPECT_EQ(cut.CostOf(solution), least);
  }
}

}  // namespace
}  // namespace quantscope::convert
