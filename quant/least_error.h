// The l1 and l2 choosers. docs/arithmetic.md derives the formulas.
#pragma once

#include "quant/distribution.h"
#include "quant/params.h"

namespace quantscope {

enum class Norm { kL1 = 1, kL2 = 2 };

// The rounding and clipping error of `params`, summed over the values.
double TotalError(const Distribution& values, Norm norm, const QuantParams& params);

// For values that are not all equal.
QuantParams LeastError(const Distribution& values, Norm norm, const Grid& grid);

}  // namespace quantscope
