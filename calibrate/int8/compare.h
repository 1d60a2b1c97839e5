// How far one net's outputs are from another's.
#pragma once

#include <optional>
#include <span>

#include "calibrate/int8/lane.h"

namespace quantscope::int8 {

// What float32 itself resolves, and so the figure for equal outputs.
inline constexpr double kExactDecibels = 150;

struct Comparison {
  double sqnr_db = kExactDecibels;  // Of the worst output.
  size_t worst_output = 0;
  std::optional<double> top1_agreement;  // Where the first output is class scores.
  bool skipped = false;  // Some output is not float, or has a size that depends on the values.
};

// Both hold one entry for each batch. Where `expected` is not finite, nothing is expected.
Comparison Compare(std::span<const Outputs> expected, std::span<const Outputs> actual);

}  // namespace quantscope::int8
