// What to sample, in a form that the CPU and CUDA kernels both take.
#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "ops/broadcast.h"
#include "quant/element_type.h"
#include "quant/host_device.h"

namespace quantscope::binomial {

enum class Role { kN, kP };

inline constexpr int64_t kMaxTrials = int64_t{1} << 62;

// Written so that NaN fails.
template <typename T>
QUANTSCOPE_HOST_DEVICE bool IsValid(Role role, T value) {
  if constexpr (std::is_integral_v<T>) {
    const auto wrapped = static_cast<uint64_t>(static_cast<int64_t>(value));
    return wrapped <= (role == Role::kP ? 1 : uint64_t{kMaxTrials});
  } else {
    if (role == Role::kP) return value >= 0 && value <= 1;
    return value >= 0 && value <= kMaxTrials && static_cast<int64_t>(value) == value;
  }
}

// A dense tensor of any type but the 16-bit floats.
struct Operand {
  const void* data = nullptr;
  ElementType type = ElementType::kFloat64;
  Broadcast broadcast;  // To the output.

  // Calls `visit` with `data` as a pointer of its own type.
  template <typename Visitor>
  QUANTSCOPE_HOST_DEVICE auto Visit(Visitor visit) const {
    // clang-format off
    switch (type) {
      case ElementType::kInt8:    return visit(static_cast<const int8_t*>(data));
      case ElementType::kInt16:   return visit(static_cast<const int16_t*>(data));
      case ElementType::kInt32:   return visit(static_cast<const int32_t*>(data));
      case ElementType::kInt64:   return visit(static_cast<const int64_t*>(data));
      case ElementType::kUInt8:   return visit(static_cast<const uint8_t*>(data));
      case ElementType::kUInt16:  return visit(static_cast<const uint16_t*>(data));
      case ElementType::kUInt32:  return visit(static_cast<const uint32_t*>(data));
      case ElementType::kUInt64:  return visit(static_cast<const uint64_t*>(data));
      case ElementType::kFloat32: return visit(static_cast<const float*>(data));
      default:                    return visit(static_cast<const double*>(data));
    }
    // clang-format on
  }

  template <typename T>
  QUANTSCOPE_HOST_DEVICE T At(int64_t position) const {
    const int64_t offset = broadcast.Offset(position);
    return Visit([offset](const auto* values) { return static_cast<T>(values[offset]); });
  }
};

struct Problem {
  Operand n;
  Operand p;
  int64_t count = 0;  // Of samples.

  QUANTSCOPE_HOST_DEVICE bool has_one_pair() const {
    return n.broadcast.operand_count() == 1 && p.broadcast.operand_count() == 1;
  }
};

// Sample i is drawn from Philox with the key `seed` and the counter (position + i, attempt), so it
// depends on no other sample.
struct Stream {
  uint64_t seed = 0;
  uint64_t position = 0;
};

// `shape` if given, else the shape that n and p broadcast to. Throws Error showing the shapes.
Dims OutputDims(DimsView n, DimsView p, const std::optional<Dims>& shape);

// Throws Error naming the first invalid element. The operands must be in host memory.
void Validate(const Problem& problem, DimsView n_dims, DimsView p_dims);

}  // namespace quantscope::binomial
