// The line formats of Caffe2's own observers (docs/formats.md).
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "quant/dump.h"
#include "quant/params.h"

namespace quantscope {

struct TextOptions {
  int nbins = 2048;
  std::string delimiter = " ";

  // Throws Error, saying what is allowed.
  void Validate() const;
  bool operator==(const TextOptions&) const = default;
};

// Stands for the min of a tensor with no values, and in a histogram line for an infinite end.
inline constexpr double kTextHuge = 3.40282e+38;

inline constexpr std::string_view kUnknownType = "Unknown";

// Histogram lines, or min-max lines for a ranges-only dump. Net inputs have no line.
std::string FormatText(const Dump& dump, const TextOptions& options = {});

// One line for each channel of each tensor.
std::string FormatColumns(const Dump& dump, const TextOptions& options);

// params[i] belongs to dump.tensors[i]. Net inputs have no line.
std::string FormatQparams(const Dump& dump, std::span<const QuantParams> params);

// Reads histogram or min-max lines. Throws Error, naming `source` and the line.
Dump ParseText(std::string_view text, const std::string& source);

}  // namespace quantscope
