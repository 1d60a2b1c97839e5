#include "convert/graph/arrays.h"

#include <oneapi/dnnl/dnnl.h>

#include "quant/fail.h"

namespace quantscope::convert {
namespace {

void Gemm(const Operand& a, const Operand& b, float factor, float kept,
          Eigen::Ref<Matrix>& result) {
  if (result.size() == 0) return;
  if (a.columns == 0) {
    if (kept == 0) result.setZero();
    return;
  }
  const auto form = [](const Operand& matrix) { return matrix.transposed ? 'T' : 'N'; };
  if (dnnl_sgemm(form(a), form(b), a.rows, b.columns, a.columns, factor, a.data, a.stride, b.data,
                 b.stride, kept, result.data(), result.outerStride()) != dnnl_success) {
    Fail("oneDNN could not multiply {}x{} by {}x{}", a.rows, a.columns, b.rows, b.columns);
  }
}

}  // namespace

void MultiplyAdd(Operand a, Operand b, float factor, Eigen::Ref<Matrix> result) {
  Gemm(a, b, factor, 1, result);
}

void Multiply(Operand a, Operand b, Eigen::Ref<Matrix> result) { Gemm(a, b, 1, 0, result); }

Matrix Multiply(Operand a, Operand b) {
  Matrix result(a.rows, b.columns);
  Multiply(a, b, result);
  return result;
}

}  // namespace quantscope::convert
