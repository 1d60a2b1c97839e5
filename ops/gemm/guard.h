// The guard: out = alpha * A * B + beta * C, where a term whose factor is zero is left out rather
// than multiplied, because 0 * NaN is NaN. Every operator and back end goes through Run().
#pragma once

#include <cstdint>
#include <functional>

#include "ops/gemm/plan.h"
#include "quant/error.h"

namespace quantscope::gemm {

template <typename T>
struct Operands {
  const T* a = nullptr;
  const T* b = nullptr;
  const T* c = nullptr;  // Optional. May be `out`, if it has the same shape.
  T* out = nullptr;
  T alpha = 1;
  T beta = 1;
};

// A back end never sees the user's beta, so it cannot scale an output that it should not read.
enum class Write { kOverwrite, kAccumulate };

template <typename B, typename T>
concept Backend = requires(B backend, const Plan& plan, T scalar, const T* in, T* out) {
  backend.Zero(out, plan.count);
  backend.Scale(scalar, in, plan.c, out, plan.count);
  backend.Multiply(plan.product, scalar, in, in, Write::kOverwrite, out);
};

// Throws Error, before writing anything, if the output overlaps an operand that is read.
template <typename T, Backend<T> B>
void Run(const Plan& plan, const Operands<T>& operands, B&& backend) {
  if (plan.count == 0) return;
  const auto& [a, b, c, out, alpha, beta] = operands;
  const bool multiplies = alpha != 0 && plan.product.k != 0;
  const bool adds = beta != 0 && c != nullptr;
  const bool in_place = c == out && plan.c.operand_count() == plan.count;

  const auto overlaps = [&plan, begin = operands.out](const T* operand, int64_t count) {
    constexpr std::less<const T*> kBefore;
    return kBefore(operand, begin + plan.count) && kBefore(begin, operand + count);
  };
  if (multiplies && (overlaps(a, plan.a_matrices.operand_count() * plan.a_matrix_count) ||
                     overlaps(b, plan.b_matrices.operand_count() * plan.b_matrix_count))) {
    throw Error("the output shares memory with a factor of the product");
  }
  if (adds && !in_place && overlaps(c, plan.c.operand_count())) {
    throw Error("the output shares only part of its memory with C");
  }

  if (adds && !(in_place && beta == 1)) backend.Scale(beta, c, plan.c, out, plan.count);
  if (!adds && !multiplies) backend.Zero(out, plan.count);
  if (!multiplies) return;

  for (int64_t call = 0; call < plan.calls; ++call) {
    const int64_t matrix = call * plan.matrices_per_call;
    backend.Multiply(plan.product, alpha, a + plan.a_matrices.Offset(matrix) * plan.a_matrix_count,
                     b + plan.b_matrices.Offset(matrix) * plan.b_matrix_count,
                     adds ? Write::kAccumulate : Write::kOverwrite,
                     out + call * plan.product.batch * plan.product.stride_out());
  }
}

}  // namespace quantscope::gemm
