// The operators' schemas, and their registration for the CPU.
#include <vector>

#include "ops/binomial/cpu.h"
#include "ops/gemm/cpu.h"
#include "ops/register.h"

namespace quantscope {
namespace {

using caffe2::OperatorDef;
using caffe2::OpSchema;
using caffe2::TensorShape;

class CpuDevice {
 public:
  using Context = caffe2::CPUContext;

  gemm::CpuBackend& GemmBackend(Context&) { return backend_; }

  static void Validate(Context&, const binomial::Problem& problem, const caffe2::Tensor& n,
                       const caffe2::Tensor& p) {
    binomial::Validate(problem, n.sizes(), p.sizes());
  }

  static void Sample(Context&, const binomial::Problem& problem, binomial::Stream stream,
                     int64_t* out) {
    binomial::Sample(problem, binomial::PhiloxGenerator(stream), out);
  }

 private:
  gemm::CpuBackend backend_;
};

gemm::Plan PlanOf(const gemm::Form& form, const OperatorDef& def,
                  const std::vector<TensorShape>& in) {
  gemm::Shapes shapes;
  for (const TensorShape& shape : in) shapes.push_back(caffe2::GetDimsVector(shape));
  return Enforced([&] { return form.plan(gemm::Arguments(def), shapes); });
}

// What the schemas of the three guarded products share.
auto GuardedProduct(const gemm::Form& form) {
  return [&form](OpSchema& schema) {
    schema.NumInputs(2, 3)
        .NumOutputs(1)
        .AllowInplace({{2, 0}})
        .Arg("alpha", "Scales the product (default 1). At 0 its factors are not read.")
        .Arg("beta", "Scales the third input (default 1). At 0 it is not read.")
        .Output(0, "out", "Of the inputs' type. It may be the third input, but not a factor.")
        .TensorInferenceFunction(
            OpSchema::NeedsAllInputShapes([&form](const OperatorDef& def, const auto& in) {
              return std::vector{
                  caffe2::CreateTensorShape(PlanOf(form, def, in).dims, in[0].data_type())};
            }));
  };
}

std::vector<TensorShape> InferBinomial(const OperatorDef& def, const std::vector<TensorShape>& in) {
  const Dims dims = Enforced([&] {
    return binomial::OutputDims(caffe2::GetDimsVector(in[0]), caffe2::GetDimsVector(in[1]),
                                binomial::ShapeArgument(def));
  });
  return {caffe2::CreateTensorShape(dims, caffe2::TensorProto::INT64)};
}

}  // namespace
}  // namespace quantscope

namespace caffe2 {

QUANTSCOPE_REGISTER_OPERATORS(CPU, quantscope::CpuDevice);

OPERATOR_SCHEMA(GuardedGemm)
    .SetDoc(R"DOC(
Computes alpha * A * B + beta * C in float32 or float64. Leading axes of A and B are a batch, and
broadcast. A term whose scale is 0 is left out, so NaN in it cannot reach the output.
)DOC")
    .Input(0, "A", "[..., m, k], or [..., k, m] with trans_a.")
    .Input(1, "B", "[..., k, n], or [..., n, k] with trans_b.")
    .Input(2, "C", "Optional. Broadcasts to [..., m, n].")
    .Arg("trans_a", "Swaps the last two axes of A (default 0).")
    .Arg("trans_b", "Swaps the last two axes of B (default 0).")
    .FillUsing(quantscope::GuardedProduct(gemm::kGemm));

OPERATOR_SCHEMA(GuardedGemv)
    .SetDoc("Computes alpha * A * x + beta * y, with the guard of GuardedGemm.")
    .Input(0, "A", "[m, k], or [k, m] with trans_a.")
    .Input(1, "x", "[k]")
    .Input(2, "y", "Optional. Broadcasts to [m].")
    .Arg("trans_a", "Transposes A (default 0).")
    .FillUsing(quantscope::GuardedProduct(gemm::kGemv));

OPERATOR_SCHEMA(GuardedGer)
    .SetDoc("Computes alpha * outer(x, y) + beta * C, with the guard of GuardedGemm.")
    .Input(0, "x", "[m]")
    .Input(1, "y", "[n]")
    .Input(2, "C", "Optional. Broadcasts to [m, n].")
    .FillUsing(quantscope::GuardedProduct(gemm::kGer));

OPERATOR_SCHEMA(Binomial)
    .NumInputs(2)
    .NumOutputs(1)
    .SetDoc(R"DOC(
Draws the number of successes in n trials that each succeed with probability p. The device option's
random_seed fixes the samples on every device and at every thread count. Each run draws new ones.
)DOC")
    .Input(0, "n", "Whole numbers in [0, 2^62]: integers, float32 or float64.")
    .Input(1, "p", "In [0, 1]: float32 or float64. Broadcasts with n.")
    .Arg("shape", "Optional. The shape of the output, to which n and p must broadcast.")
    .Output(0, "samples", "int64, each in [0, n].")
    .TensorInferenceFunction(OpSchema::NeedsAllInputShapes(quantscope::InferBinomial));

GRADIENT_NOT_IMPLEMENTED_YET(GuardedGemm);
GRADIENT_NOT_IMPLEMENTED_YET(GuardedGemv);
GRADIENT_NOT_IMPLEMENTED_YET(GuardedGer);
NO_GRADIENT(Binomial);

}  // namespace caffe2
