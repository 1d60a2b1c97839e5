// Decides which float layers and tables still store their weights as int8.
//
// Before: float weights of four bytes each.
// After:  one byte each, and a scale for each row, wherever the noise allows.
//
// They are expanded as the net loads, so this costs no time. A layer takes part if its share of the
// noise budget is no more than its share of all the weights.
#pragma once

#include "convert/passes/statistics.h"

namespace quantscope::convert {

// Gives those nodes their precision and their grids. The noise of all of them stays within
// `budget`. `excluded` is indexed by operator.
void ChooseStoredWeights(Graph& graph, const Statistics& statistics,
                         const std::vector<bool>& excluded, double budget);

}  // namespace quantscope::convert
