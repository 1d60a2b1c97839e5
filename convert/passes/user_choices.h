// Between the graph and the net as the user knows it: options in, explanations out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convert/graph/graph.h"
#include "convert/options.h"
#include "convert/summary.h"

namespace quantscope::convert {

// For each operator, whether a pattern matches it. Throws Error on a pattern that matches none.
std::vector<bool> MatchOperators(const Graph& graph, std::span<const std::string> patterns);

bool IsExcluded(const Node& node, const std::vector<bool>& matched);

// Gives the values the user's ranges. Throws Error on an unknown tensor or a bad range.
void ApplyGivenRanges(Graph& graph, const Int8Options& options);

// Fills in the layers and the parameters, and warns of ranges that went unused.
void Explain(const Graph& graph, const Int8Options& options, ConversionSummary& summary);

}  // namespace quantscope::convert
