#pragma once

#include <string>

#include "quant/histogram.h"
#include "quant/params.h"

namespace quantscope {

// An inline SVG of the histogram, with the range of `params` drawn on it.
std::string PlotHistogram(const Histogram& histogram, const QuantParams& params);

}  // namespace quantscope
