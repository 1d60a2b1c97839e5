#include "ops/binomial/problem.h"

#include <fmt/ranges.h>

#include <string>

#include "quant/fail.h"

namespace quantscope::binomial {

Dims OutputDims(DimsView n, DimsView p, const std::optional<Dims>& shape) {
  const auto common = CommonDims(n, p);
  if (!common) Fail("n {} and p {} do not broadcast", n, p);
  if (!shape) return *common;
  CountOf(*shape);
  if (!BroadcastsTo(*common, *shape)) Fail("n {} and p {} do not broadcast to {}", n, p, *shape);
  return *shape;
}

void FailOnElement(Role role, DimsView dims, int64_t offset, const void* element,
                   ElementType type) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; offset /= dims[axis]) {
    index[axis] = offset % dims[axis];
  }
  const std::string where = index.empty() ? "" : fmt::to_string(index);
  const std::string value =
      Operand{element, type}.Visit([](const auto* typed) { return fmt::format("{}", *typed); });
  if (role == Role::kP) Fail("p{} = {} is not in [0, 1]", where, value);
  Fail("n{} = {} is not a whole number in [0, 2^62]", where, value);
}

}  // namespace quantscope::binomial
