// How far one net's outputs are from another's.
#pragma once

#include <optional>
#include <span>

#include "calibrate/int8/lane.h"

namespace quantscope::int8 {

// The figure for equal outputs, well beyond what float32 resolves.
inline constexpr double kExactDecibels = 200;

struct Comparison {
  double sqnr_db = kExactDecibels;  // Of the worst output.
  size_t worst_output = 0;
  std::optional<double> top1_agreement;  // Where the first output is class scores.
  bool skipped = false;                  // Some output changed size, as a list of detections may.
};

// Both hold one entry for each batch. Where `expected` is not finite, nothing is expected. Integer
// outputs count only if there are no others, and their noise is the share that differs.
Comparison Compare(std::span<const Outputs> expected, std::span<const Outputs> actual);

}  // namespace quantscope::int8
