// The integers, called levels, that a layer's weights are rounded to.
#pragma once

#include <cstdint>
#include <vector>

namespace quantscope::convert {

inline constexpr int kNone = -1;

// One form in which a target can take a layer's weights.
struct WeightRule {
  enum class Scales { kPerLayer, kPerGroup, kPerRow };

  Scales scales = Scales::kPerRow;
  int bits = 8;
  // The engine finds each scale itself, by spreading the levels from the least weight to the
  // greatest. Otherwise the scale is ours to choose, and the levels are symmetric about zero.
  bool spans_extremes = false;
  float least_scale = 0;
  // The engine adds some products in pairs, which saturate if the two levels add up to more than
  // this on either side of zero. `partners` gives each column's partner or kNone, and is empty if
  // there is no such limit.
  int pair_limit = 0;
  std::vector<int64_t> partners;

  int largest_level() const { return (1 << (bits - 1)) - 1; }
};

// For an engine that adds neighbouring products of an 8-bit input and a level in 16 bits, as x86
// does without VNNI. `order` lists the columns as the engine reads them.
inline void LimitNeighbours(const std::vector<int64_t>& order, WeightRule& rule) {
  rule.pair_limit = INT16_MAX / UINT8_MAX;
  rule.partners.assign(order.size(), kNone);
  for (size_t position = 0; position + 1 < order.size(); position += 2) {
    rule.partners[order[position]] = order[position + 1];
    rule.partners[order[position + 1]] = order[position];
  }
}

// weight = scale * level, for levels from low to high.
struct WeightGrid {
  struct Row {
    float scale = 1;
    int low = 0;
    int high = 0;
    // Under `spans_extremes`, these columns must sit on the lowest and the highest level.
    int64_t low_column = kNone;
    int64_t high_column = kNone;
  };

  WeightRule rule;
  std::vector<Row> rows;
  double noise = 0;  // Expected in the net's outputs, relative to their power.
};

}  // namespace quantscope::convert
