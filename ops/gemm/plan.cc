#include "ops/gemm/plan.h"

#include <fmt/ranges.h>

#include <limits>
#include <string>
#include <utility>

#include "quant/fail.h"

namespace quantscope::gemm {
namespace {

// A tensor seen as a stack of matrices, after any transposition.
struct Factor {
  const char* name;
  DimsView dims;  // As the user gave them.
  DimsView batch;
  int64_t rows;
  int64_t columns;
  bool transposed = false;

  Factor TransposedIf(bool transpose) const {
    return transpose ? Factor{name, dims, batch, columns, rows, true} : *this;
  }
  std::string Describe() const {
    return fmt::format("{} {}{}", name, dims, transposed ? " transposed" : "");
  }
};

Factor Stack(const char* name, DimsView dims) {
  if (dims.size() < 2) Fail("{} {} must have at least two axes", name, dims);
  return {name, dims, dims.first(dims.size() - 2), dims[dims.size() - 2], dims.back()};
}

Factor Row(const char* name, DimsView dims) {
  if (dims.size() != 1) Fail("{} {} must have one axis", name, dims);
  return {name, dims, {}, 1, dims[0]};
}

Factor Column(const char* name, DimsView dims) {
  Factor column = Row(name, dims);
  std::swap(column.rows, column.columns);
  return column;
}

size_t CanonicalAxis(const char* name, DimsView dims, int axis) {
  const auto rank = std::ssize(dims);
  if (axis < -rank || axis >= rank) Fail("{} {} has no axis {}", name, dims, axis);
  return axis < 0 ? axis + rank : axis;
}

// One matrix, whose columns are the axes from `axis` on.
Factor Flattened(const char* name, DimsView dims, int axis) {
  const size_t split = CanonicalAxis(name, dims, axis);
  return {name, dims, {}, CountOf(dims.first(split)), CountOf(dims.subspan(split))};
}

bool FitsBlas(int64_t size) { return size <= std::numeric_limits<int>::max(); }

// Where one factor is shared and the other's matrices follow on, the batch is one larger product.
void FoldBatch(Product& p) {
  if (p.stride_a != 0 && p.stride_b == 0 && (!p.trans_a || p.m == 1)) {
    if (!FitsBlas(int64_t{p.m} * p.batch)) return;
    p = {p.m * p.batch, p.n, p.k, false, p.trans_b};
  } else if (p.stride_a == 0 && p.stride_b != 0 && p.m == 1 && (p.trans_b || p.n == 1)) {
    if (!FitsBlas(int64_t{p.n} * p.batch)) return;
    p = {1, p.n * p.batch, p.k, p.trans_a, true};
  }
}

Plan Multiply(const Factor& a, const Factor& b) {
  const auto fail = [&](const std::string& why) {
    Fail("cannot multiply {} by {}: {}", a.Describe(), b.Describe(), why);
  };
  if (a.columns != b.rows) fail(fmt::format("inner sizes {} and {} differ", a.columns, b.rows));
  const auto batch = CommonDims(a.batch, b.batch);
  if (!batch) fail("the batch axes do not broadcast");

  Plan plan{.dims = *batch};
  plan.dims.insert(plan.dims.end(), {a.rows, b.columns});
  plan.count = CountOf(plan.dims);
  if (plan.count == 0) return plan;

  plan.a_matrices = Broadcast(a.batch, *batch);
  plan.b_matrices = Broadcast(b.batch, *batch);
  plan.a_matrix_count = a.rows * a.columns;
  plan.b_matrix_count = b.rows * b.columns;
  plan.matrices_per_call = std::min(plan.a_matrices.run(), plan.b_matrices.run());
  plan.calls = CountOf(*batch) / plan.matrices_per_call;
  if (!FitsBlas(std::max({a.rows, a.columns, b.columns, plan.matrices_per_call}))) {
    fail("BLAS takes sizes below 2^31");
  }
  plan.product = {.m = static_cast<int>(a.rows),
                  .n = static_cast<int>(b.columns),
                  .k = static_cast<int>(a.columns),
                  .trans_a = a.transposed,
                  .trans_b = b.transposed,
                  .batch = static_cast<int>(plan.matrices_per_call),
                  .stride_a = plan.a_matrices.step() * plan.a_matrix_count,
                  .stride_b = plan.b_matrices.step() * plan.b_matrix_count};
  FoldBatch(plan.product);
  return plan;
}

}  // namespace

void Plan::Add(DimsView c_dims) {
  if (!BroadcastsTo(c_dims, dims)) Fail("cannot add {} to a product of shape {}", c_dims, dims);
  c = Broadcast(c_dims, dims);
}

void Plan::Reshape(DimsView new_dims) {
  if (CountOf(new_dims) != count) Fail("cannot reshape a product {} to {}", dims, new_dims);
  dims.assign(new_dims.begin(), new_dims.end());
}

Plan PlanGemm(DimsView a, DimsView b, Transposes trans) {
  return Multiply(Stack("A", a).TransposedIf(trans.a), Stack("B", b).TransposedIf(trans.b));
}

Plan PlanGemv(DimsView a, DimsView x, bool trans_a) {
  if (a.size() != 2) Fail("A {} must have two axes", a);
  Plan plan = Multiply(Stack("A", a).TransposedIf(trans_a), Column("x", x));
  plan.dims.pop_back();
  return plan;
}

Plan PlanGer(DimsView x, DimsView y) { return Multiply(Column("x", x), Row("y", y)); }

Plan PlanMatMul(DimsView a, DimsView b, Transposes trans, int axis_a, int axis_b) {
  return Multiply(Flattened("A", a, axis_a).TransposedIf(trans.a),
                  Flattened("B", b, axis_b).TransposedIf(trans.b));
}

Plan PlanBatchMatMul(DimsView a, DimsView b, Transposes trans, bool broadcast) {
  const bool a_is_vector = a.size() == 1;
  const bool b_is_vector = b.size() == 1;
  const Factor left = a_is_vector ? Row("A", a) : Stack("A", a).TransposedIf(trans.a);
  const Factor right = b_is_vector ? Column("B", b) : Stack("B", b).TransposedIf(trans.b);
  Plan plan = Multiply(left, right);
  if (a_is_vector || b_is_vector) {
    plan.dims.erase(plan.dims.end() - (b_is_vector ? 1 : 2));
  } else if (const int64_t matrices = CountOf(DimsView(plan.dims).first(plan.dims.size() - 2));
             !broadcast && (CountOf(left.batch) != matrices || CountOf(right.batch) != matrices)) {
    Fail("the batch axes of A {} and B {} differ, which needs broadcast=1", a, b);
  }
  return plan;
}

Plan PlanFc(DimsView x, DimsView w, DimsView bias, int axis, int axis_w) {
  Plan plan = Multiply(Flattened("X", x, axis), Flattened("W", w, axis_w).TransposedIf(true));
  const int64_t outputs = plan.dims.back();
  if (bias.size() != 1 || bias[0] != outputs) Fail("b {} must be [{}] for W {}", bias, outputs, w);
  const DimsView leading = x.first(CanonicalAxis("X", x, axis));
  plan.dims.assign(leading.begin(), leading.end());
  plan.dims.push_back(outputs);
  plan.Add(bias);
  return plan;
}

}  // namespace quantscope::gemm
