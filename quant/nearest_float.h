#pragma once

#include <algorithm>
#include <cfloat>

namespace quantscope {

// Saturates at the largest finite floats, where a plain cast would overflow.
inline float NearestFloat(double value) {
  return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
}

}  // namespace quantscope
