// The kl chooser. docs/arithmetic.md describes it.
#pragma once

#include "quant/distribution.h"
#include "quant/params.h"

namespace quantscope {

// For values that are not all equal.
QuantParams LeastDivergence(const Distribution& values, const Grid& grid);

}  // namespace quantscope
