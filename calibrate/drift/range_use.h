// How a tensor's values use the range that it was given, and whether that has changed.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "quant/histogram.h"
#include "quant/params.h"

namespace quantscope {

struct RangeUse {
  // For a tensor that was observed in int8, the values on its end levels count as clipped, and how
  // far they lay beyond is lost. Its SQNR is then that of rounding alone.
  RangeUse(const Histogram& histogram, const std::optional<QuantParams>& range, bool in_int8);
  RangeUse() = default;

  bool observed_in_int8 = false;
  uint64_t count = 0;  // Of finite values.
  uint64_t nans = 0;
  uint64_t infinities = 0;

  // Without a range, or finite values, the rest stay zero.
  double non_zero_share = 0;
  double clipped_share = 0;
  double sqnr_db = 0;
  int levels = 0;  // That the bulk spans.

  // The bulk is all but a thousandth of the values at each end.
  double low = 0;
  double high = 0;
  double mean = 0;
  double deviation = 0;
};

enum class Change { kNone, kNotFinite, kGrew, kShrank, kShifted };

// Such as "grew", or nothing for kNone.
std::string_view NameOf(Change change);

// Only differences that healthy data does not show by chance count as a change.
Change FindChange(const RangeUse& calibrated, const RangeUse& now);

}  // namespace quantscope
