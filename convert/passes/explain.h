// Describes the finished net in the terms of the net that the user gave.
#pragma once

#include "convert/options.h"
#include "convert/passes/search.h"
#include "convert/summary.h"

namespace quantscope::convert {

// Fills in the layers, the parameters and the curve, and adds what the user should know of them.
// The summary must hold its measured figures already, since the estimates are scaled to those.
void Explain(const SearchResult& result, const Target& target, const Int8Options& options,
             ConversionSummary& summary);

}  // namespace quantscope::convert
