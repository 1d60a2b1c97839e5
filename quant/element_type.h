// The number types that a histogram reads in place.
#pragma once

#include <cstddef>

namespace quantscope {

enum class ElementType {
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
};

constexpr size_t SizeOf(ElementType type) {
  using enum ElementType;
  switch (type) {
    case kInt8:
    case kUInt8:
      return 1;
    case kFloat16:
    case kBFloat16:
    case kInt16:
    case kUInt16:
      return 2;
    case kFloat32:
    case kInt32:
    case kUInt32:
      return 4;
    default:
      return 8;
  }
}

}  // namespace quantscope
