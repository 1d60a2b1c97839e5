// How each guarded operator reads its arguments and inputs.
#pragma once

#include <vector>

#include "caffe2/utils/proto_utils.h"
#include "ops/gemm/plan.h"

namespace quantscope::gemm {

using Arguments = caffe2::ArgumentHelper;
using Shapes = std::vector<Dims>;  // Of an operator's inputs.

struct Form {
  Plan (*plan)(const Arguments&, const Shapes&);
  bool scales = false;  // It has the arguments alpha and beta.
  bool adds = false;    // A third input is C.
};

namespace forms {

inline Transposes TransposesOf(const Arguments& arguments) {
  return {arguments.GetSingleArgument<int>("trans_a", 0) != 0,
          arguments.GetSingleArgument<int>("trans_b", 0) != 0};
}

inline Plan WithAddend(Plan plan, const Shapes& in) {
  if (in.size() > 2) plan.Add(in[2]);
  return plan;
}

inline Plan Gemm(const Arguments& arguments, const Shapes& in) {
  return WithAddend(PlanGemm(in[0], in[1], TransposesOf(arguments)), in);
}

inline Plan Gemv(const Arguments& arguments, const Shapes& in) {
  return WithAddend(PlanGemv(in[0], in[1], TransposesOf(arguments).a), in);
}

inline Plan Ger(const Arguments&, const Shapes& in) {
  return WithAddend(PlanGer(in[0], in[1]), in);
}

inline Plan MatMul(const Arguments& arguments, const Shapes& in) {
  Plan plan = PlanMatMul(in[0], in[1], TransposesOf(arguments),
                         arguments.GetSingleArgument<int>("axis_a", 1),
                         arguments.GetSingleArgument<int>("axis_b", 1));
  // MatMul's gradient is a MatMul whose third input lends the output its shape.
  if (in.size() > 2) plan.Reshape(in[2]);
  return plan;
}

inline Plan BatchMatMul(const Arguments& arguments, const Shapes& in) {
  return PlanBatchMatMul(in[0], in[1], TransposesOf(arguments),
                         arguments.GetSingleArgument<int>("broadcast", 0) != 0);
}

inline Plan Fc(const Arguments& arguments, const Shapes& in) {
  return PlanFc(in[0], in[1], in[2], arguments.GetSingleArgument<int>("axis", 1),
                arguments.GetSingleArgument<int>("axis_w", 1));
}

}  // namespace forms

inline constexpr Form kGemm{.plan = forms::Gemm, .scales = true, .adds = true};
inline constexpr Form kGemv{.plan = forms::Gemv, .scales = true, .adds = true};
inline constexpr Form kGer{.plan = forms::Ger, .scales = true, .adds = true};
inline constexpr Form kMatMul{.plan = forms::MatMul};
inline constexpr Form kBatchMatMul{.plan = forms::BatchMatMul};
inline constexpr Form kFc{.plan = forms::Fc, .adds = true};

}  // namespace quantscope::gemm
