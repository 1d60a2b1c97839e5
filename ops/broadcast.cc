#include "ops/broadcast.h"

#include <fmt/ranges.h>

#include "quant/fail.h"

namespace quantscope {
namespace {

// Shapes are aligned at their last axis, and missing axes have size 1.
int64_t SizeFromEnd(DimsView dims, size_t axis) {
  return axis < dims.size() ? dims[dims.size() - 1 - axis] : 1;
}

}  // namespace

int64_t CountOf(DimsView dims) {
  int64_t count = 1;
  for (const int64_t size : dims) {
    if (size < 0) Fail("shape {} has a negative size", dims);
    if (__builtin_mul_overflow(count, size, &count)) Fail("shape {} is too large", dims);
  }
  return count;
}

std::optional<Dims> CommonDims(DimsView a, DimsView b) {
  Dims common(std::max(a.size(), b.size()));
  for (size_t axis = 0; axis < common.size(); ++axis) {
    const int64_t in_a = SizeFromEnd(a, axis);
    const int64_t in_b = SizeFromEnd(b, axis);
    if (in_a != in_b && in_a != 1 && in_b != 1) return std::nullopt;
    common[common.size() - 1 - axis] = in_a == 1 ? in_b : in_a;
  }
  return common;
}

bool BroadcastsTo(DimsView operand, DimsView result) {
  const auto common = CommonDims(operand, result);
  return common && std::ranges::equal(*common, result);
}

Broadcast::Broadcast(DimsView operand, DimsView result) {
  int rank = 0;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const int64_t size = SizeFromEnd(result, axis);
    if (size == 1) continue;
    const bool repeated = SizeFromEnd(operand, axis) == 1;
    if (rank == 0 || repeated != (strides_[rank - 1] == 0)) {
      if (rank == kMaxRank) Fail("broadcasting {} to {} takes too many steps", operand, result);
      sizes_[rank] = 1;
      strides_[rank++] = repeated ? 0 : operand_count_;
    }
    sizes_[rank - 1] *= size;
    if (!repeated) operand_count_ *= size;
  }
  rank_ = std::max(rank, 1);
}

}  // namespace quantscope
