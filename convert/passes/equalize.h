// Cross-layer equalisation: widens narrow channels to fill their tensor's range.
//
// Before: y = W2 f(W1 x + b), where channel c of the inner tensor fills a share of its range.
// After:  y = (W2 D) f(D^-1 W1 x + D^-1 b), for a diagonal D of positive divisors d_c.
//
// A tensor has one range, so a channel that fills a tenth of it loses three bits. Dividing it by d
// multiplies its rounding noise by d^2, so the best divisor is its fill. But it also shrinks column
// c of W2 and widens row c of W1, whose levels are shared in turn, so the divisors stop where the
// noise from all three roundings is least. docs/int8.md derives this.
#pragma once

#include "convert/passes/statistics.h"
#include "convert/target.h"

namespace quantscope::convert {

// Rescales the weights, and `statistics` to match. The ranges stay as they are. So do the net's
// outputs, and any tensor whose range the user set.
void Equalize(Graph& graph, Statistics& statistics, const Target& target, DataSize data);

// The share of the range that each channel may need on new data, or 0 if it was always zero.
Array Fills(const ValueStatistics& value, const QuantParams& params, DataSize data);

}  // namespace quantscope::convert
