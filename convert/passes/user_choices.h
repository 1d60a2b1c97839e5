// Brings the options that name the user's layers and tensors onto the graph.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convert/graph/graph.h"
#include "convert/options.h"

namespace quantscope::convert {

// For each operator, whether a pattern matches it. Throws Error on a pattern that matches none.
std::vector<bool> MatchOperators(const Graph& graph, std::span<const std::string> patterns);

bool IsExcluded(const Node& node, const std::vector<bool>& matched);

// Gives the values the user's ranges. Throws Error on an unknown tensor or a bad range.
void ApplyGivenRanges(Graph& graph, const Int8Options& options);

}  // namespace quantscope::convert
