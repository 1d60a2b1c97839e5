// Counts how often each of the 256 levels of an int8 tensor occurs.
//
// An increment takes a cycle, which is a large part of what an int8 operator spends on a value. So
// large tensors are counted two values at a time, in a table with a counter for each pair of
// levels.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "quant/histogram.h"
#include "quant/params.h"

namespace quantscope {

using LevelCounts = std::array<uint64_t, 256>;

class LevelCounter {
 public:
  void Add(std::span<const uint8_t> levels);
  // Gives the counts, and starts again from none.
  LevelCounts Take();

 private:
  void FoldPairs();

  LevelCounts counts_{};
  std::vector<uint32_t> pairs_;
  uint64_t unfolded_pairs_ = 0;
};

// The histogram of the real values that the levels stand for.
Histogram Dequantized(const LevelCounts& counts, const QuantParams& params);

// How many of the finite values would be rounded or clipped to each level.
LevelCounts Quantized(const Histogram& histogram, const QuantParams& params);

}  // namespace quantscope
