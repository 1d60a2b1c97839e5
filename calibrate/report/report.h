// The HTML report: one file that works offline. Free of Caffe2.
#pragma once

#include <string>

#include "convert/summary.h"
#include "quant/choose.h"
#include "quant/dump.h"

namespace quantscope {

// Tensors for which `conversion` has no parameters, or all if it is null, get those of `choose`.
std::string FormatReport(const Dump& dump, const ChooseOptions& choose,
                         const ConversionSummary* conversion = nullptr);

// The top of the report, as a few lines for a terminal.
std::string FormatSummary(const ConversionSummary& conversion);

}  // namespace quantscope
