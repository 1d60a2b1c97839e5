// From the shapes of an operator's inputs to the library calls that compute it. Every form of
// product becomes one Plan, which guard.h carries out. Faults throw an Error that shows the shapes.
#pragma once

#include <cstdint>

#include "ops/broadcast.h"

namespace quantscope::gemm {

// One library call: `batch` row-major products [m, k] x [k, n], with dense results.
struct Product {
  int m = 0;
  int n = 0;
  int k = 0;
  bool trans_a = false;
  bool trans_b = false;
  int batch = 1;
  int64_t stride_a = 0;  // From one matrix to the next; 0 repeats it.
  int64_t stride_b = 0;

  int lda() const { return trans_a ? m : k; }
  int ldb() const { return trans_b ? k : n; }
  int64_t stride_out() const { return int64_t{m} * n; }

  bool operator==(const Product&) const = default;
};

struct Plan {
  Dims dims;  // Of the output.
  int64_t count = 0;

  Product product;
  int64_t calls = 0;  // More than one only if batch axes broadcast against each other.
  int64_t matrices_per_call = 0;
  Broadcast a_matrices;  // From a matrix of the output to its factor.
  Broadcast b_matrices;
  int64_t a_matrix_count = 0;  // The elements of one matrix.
  int64_t b_matrix_count = 0;

  Broadcast c;

  // Adds an operand C that broadcasts to the output.
  void Add(DimsView c_dims);
  void Reshape(DimsView new_dims);
};

struct Transposes {
  bool a = false;
  bool b = false;
};

// [..., m, k] x [..., k, n]; the leading axes broadcast.
Plan PlanGemm(DimsView a, DimsView b, Transposes trans = {});
// [m, k] x [k].
Plan PlanGemv(DimsView a, DimsView x, bool trans_a = false);
// The outer product of [m] and [n].
Plan PlanGer(DimsView x, DimsView y);

// These three follow Caffe2's operators of the same names.
Plan PlanMatMul(DimsView a, DimsView b, Transposes trans, int axis_a, int axis_b);
Plan PlanBatchMatMul(DimsView a, DimsView b, Transposes trans, bool broadcast);
Plan PlanFc(DimsView x, DimsView w, DimsView bias, int axis, int axis_w);

}  // namespace quantscope::gemm
