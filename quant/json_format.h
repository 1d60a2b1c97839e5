// quantscope's own dump format: versioned, lossless, and one text for one state (docs/formats.md).
#pragma once

#include <string>
#include <string_view>

#include "quant/dump.h"

namespace quantscope {

inline constexpr std::string_view kJsonFormatName = "quantscope-histograms";
inline constexpr int kJsonFormatVersion = 2;  // Version 1 lacks "holds", "integral" and "int8".

std::string FormatJson(const Dump& dump);

// Throws Error, naming `source` and the line.
Dump ParseJson(const std::string& text, const std::string& source);

// One histogram as it stands in a dump.
std::string FormatHistogram(const Histogram& histogram);
Histogram ParseHistogram(const std::string& text);

}  // namespace quantscope
