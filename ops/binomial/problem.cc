#include "ops/binomial/problem.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <string>

#include "quant/fail.h"

namespace quantscope::binomial {
namespace {

// Such as "[1, 0]", or nothing for a scalar.
std::string Subscript(DimsView dims, int64_t offset) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; offset /= dims[axis]) {
    index[axis] = offset % dims[axis];
  }
  return index.empty() ? "" : fmt::to_string(index);
}

// Such as "[1, 0] = 2.5".
template <Role kRole>
std::optional<std::string> FirstInvalid(const Operand& operand, DimsView dims) {
  return operand.Visit([&](const auto* begin) -> std::optional<std::string> {
    const auto* end = begin + CountOf(dims);
    const auto* bad = std::find_if_not(begin, end, [](auto x) { return IsValid(kRole, x); });
    if (bad == end) return std::nullopt;
    return fmt::format("{} = {}", Subscript(dims, bad - begin), *bad);
  });
}

}  // namespace

Dims OutputDims(DimsView n, DimsView p, const std::optional<Dims>& shape) {
  const auto common = CommonDims(n, p);
  if (!common) Fail("n {} and p {} do not broadcast", n, p);
  if (!shape) return *common;
  CountOf(*shape);
  if (!BroadcastsTo(*common, *shape)) Fail("n {} and p {} do not broadcast to {}", n, p, *shape);
  return *shape;
}

void Validate(const Problem& problem, DimsView n_dims, DimsView p_dims) {
  if (const auto bad = FirstInvalid<Role::kN>(problem.n, n_dims)) {
    Fail("n{} is not a whole number in [0, 2^62]", *bad);
  }
  if (const auto bad = FirstInvalid<Role::kP>(problem.p, p_dims)) {
    Fail("p{} is not in [0, 1]", *bad);
  }
}

}  // namespace quantscope::binomial
