#include "convert/passes/weight_storage.h"

#include "convert/parallel.h"
#include "convert/passes/user_choices.h"
#include "convert/passes/weight_grids.h"

namespace quantscope::convert {
namespace {

// The operators that expand a layer take some hundred bytes, and each row four more.
constexpr int64_t kLeastWeights = 1024;
constexpr int64_t kLeastColumns = 8;
// A net of under 64 KB is not worth any noise to shrink.
constexpr double kLeastWeightsInNet = 16384;

// A table that something else reads too would be stored twice.
bool IsOnlyLookedUp(const Graph& graph, const Uses& uses, ValueId table) {
  return std::ranges::all_of(uses.readers(table),
                             [&](int reader) { return graph.nodes[reader].kind == Kind::kLookup; });
}

}  // namespace

void ChooseStoredWeights(Graph& graph, const Statistics& statistics,
                         const std::vector<bool>& excluded, double budget) {
  const auto has_rows = [](const Node& node) {
    return node.has_matrix() || node.kind == Kind::kLookup;
  };
  double all_weights = 0;
  for (const Node& node : graph.nodes) all_weights += has_rows(node) ? node.weight.size() : 0;
  if (all_weights < kLeastWeightsInNet) return;

  const Uses uses(graph);
  ParallelFor(graph.nodes.size(), [&](size_t index) {
    Node& node = graph.nodes[index];
    if (!has_rows(node) || node.int8() || node.weight.size() < kLeastWeights ||
        node.columns() < kLeastColumns || IsExcluded(node, excluded) ||
        !IsMeasured(statistics, node) || !AsArray(node.weight).allFinite() ||
        (node.kind == Kind::kLookup && !IsOnlyLookedUp(graph, uses, node.inputs[0]))) {
      return;
    }
    WeightGrid grid = ChooseStorageGrid(graph, node, statistics);
    if (grid.noise > budget * node.weight.size() / all_weights) return;
    node.precision = Precision::kInt8Weights;
    node.grid = std::move(grid);
  });
}

}  // namespace quantscope::convert
