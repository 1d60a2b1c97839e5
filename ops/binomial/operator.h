// The Binomial operator, on any device.
#pragma once

#include <optional>

#include "caffe2/core/operator.h"
#include "ops/binomial/problem.h"
#include "ops/enforce.h"

namespace quantscope::binomial {

inline std::optional<Dims> ShapeArgument(const caffe2::OperatorDef& def) {
  const caffe2::ArgumentHelper arguments(def);
  if (!arguments.HasArgument("shape")) return std::nullopt;
  if (arguments.HasSingleArgumentOfType<int64_t>("shape")) {
    return Dims{arguments.GetSingleArgument<int64_t>("shape", 0)};
  }
  const caffe2::Argument& shape = caffe2::GetArgument(def, "shape");
  CAFFE_ENFORCE(!shape.has_f() && shape.floats().empty(), "shape must hold integers");
  return arguments.GetRepeatedArgument<int64_t>("shape");
}

// `Device` names a Context, validates and samples: see CpuDevice in ops/operators.cc.
template <typename Device>
class Op final : public caffe2::Operator<typename Device::Context> {
 public:
  Op(const caffe2::OperatorDef& def, caffe2::Workspace* workspace)
      : caffe2::Operator<typename Device::Context>(def, workspace),
        shape_(ShapeArgument(def)),
        stream_{.seed = def.device_option().has_random_seed() ? def.device_option().random_seed()
                                                              : caffe2::RandomNumberSeed()} {}

  bool RunOnDevice() override {
    Enforced([this] {
      const caffe2::Tensor& n = this->Input(0);
      const caffe2::Tensor& p = this->Input(1);
      const Dims dims = OutputDims(n.sizes(), p.sizes(), shape_);
      const Problem problem{Read(Role::kN, n, dims), Read(Role::kP, p, dims), CountOf(dims)};
      device_.Validate(this->context_, problem, n, p);
      auto* out = this->Output(0, dims, at::dtype<int64_t>())->template mutable_data<int64_t>();
      device_.Sample(this->context_, problem, stream_, out);
      stream_.position += problem.count;
    });
    return true;
  }

 private:
  static ElementType TypeOf(Role role, const caffe2::Tensor& tensor) {
    if (tensor.IsType<float>()) return ElementType::kFloat32;
    if (tensor.IsType<double>()) return ElementType::kFloat64;
    CAFFE_ENFORCE(role == Role::kN, "p must be float32 or float64, not ", tensor.dtype().name());
    if (tensor.IsType<int64_t>()) return ElementType::kInt64;
    if (tensor.IsType<int32_t>()) return ElementType::kInt32;
    if (tensor.IsType<int16_t>()) return ElementType::kInt16;
    if (tensor.IsType<int8_t>()) return ElementType::kInt8;
    if (tensor.IsType<uint16_t>()) return ElementType::kUInt16;
    if (tensor.IsType<uint8_t>()) return ElementType::kUInt8;
    CAFFE_THROW("n must be an integer, float32 or float64, not ", tensor.dtype().name());
  }

  static Operand Read(Role role, const caffe2::Tensor& tensor, DimsView output_dims) {
    return {tensor.raw_data(), TypeOf(role, tensor), Broadcast(tensor.sizes(), output_dims)};
  }

  const std::optional<Dims> shape_;
  Stream stream_;
  Device device_;
};

}  // namespace quantscope::binomial
