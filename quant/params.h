// Quantization parameters, and the arithmetic that turns a range into them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

namespace quantscope {

// real = scale * (level - zero_point), for levels 0 .. 2^bits - 1.
struct QuantParams {
  float scale = 0.1F;
  int32_t zero_point = 0;
  int bits = 8;

  int32_t max_level() const { return (1 << bits) - 1; }
  double Dequantize(int32_t level) const { return double{scale} * (level - zero_point); }
  // Rounds half to even, and clips.
  int32_t Quantize(double real) const {
    return static_cast<int32_t>(
        std::clamp<double>(std::nearbyint(real / scale) + zero_point, 0, max_level()));
  }
  double min() const { return Dequantize(0); }
  double max() const { return Dequantize(max_level()); }

  bool operator==(const QuantParams&) const = default;
};

// The form that parameters must take.
struct Grid {
  int bits = 8;
  // Puts zero at level 2^(bits-1) if the range has both signs; otherwise it stays at one end.
  bool symmetric = false;
  bool power_of_two = false;  // The scale is a power of two.

  // For engines with other conventions, such as levels -127 .. 127.
  std::optional<int32_t> fixed_max_level;
  std::optional<int32_t> fixed_zero_point;

  int32_t max_level() const { return fixed_max_level.value_or((1 << bits) - 1); }
  // The zero point for values in [min, max], unless it is free.
  std::optional<int32_t> RequiredZeroPoint(double min, double max) const;
};

// Parameters that cover [min, max] and zero. A range that is empty, all zero or not finite gives
// scale 0.1 and zero point 0.
QuantParams ParamsForRange(double min, double max, const Grid& grid = {});

// The nearest float that is positive and finite and has a finite reciprocal.
float UsableScale(double scale);

}  // namespace quantscope
