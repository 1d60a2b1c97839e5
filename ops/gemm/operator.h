// The one operator behind all six guarded products, on any device.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>

#include "caffe2/core/operator.h"
#include "ops/enforce.h"
#include "ops/gemm/forms.h"
#include "ops/gemm/guard.h"

namespace quantscope::gemm {

// `Device` names a Context and keeps a back end: see CpuDevice in ops/operators.cc.
template <typename Device>
class GuardedOp : public caffe2::Operator<typename Device::Context> {
 public:
  GuardedOp(const Form& form, const caffe2::OperatorDef& def, caffe2::Workspace* workspace)
      : caffe2::Operator<typename Device::Context>(def, workspace),
        form_(form),
        arguments_(def),
        alpha_(Scalar("alpha")),
        beta_(Scalar("beta")),
        has_c_(form.adds && def.input_size() > 2),
        shapes_(def.input_size()) {}

  // On the smallest products these steps take as long as the library, hence the attributes.
  [[gnu::flatten]] bool RunOnDevice() final {
    Enforced([this] {
      Inputs in{};
      bool planned = true;
      for (size_t i = 0; i < shapes_.size(); ++i) {
        in[i] = &this->InputBlob(i).template Get<caffe2::Tensor>();
        planned = planned && HasDims(*in[i], shapes_[i]);
      }
      if (!planned || !plan_) Replan(in);
      if (in[0]->IsType<float>()) return Compute<float>(*plan_, in);
      if (in[0]->IsType<double>()) return Compute<double>(*plan_, in);
      CAFFE_THROW("the inputs must be float32 or float64, not ", in[0]->dtype().name());
    });
    return true;
  }

 private:
  using Inputs = std::array<const caffe2::Tensor*, 3>;

  // Python stores `alpha=2` as an integer.
  double Scalar(const std::string& name) const {
    if (!form_.scales) return 1;
    return arguments_.HasSingleArgumentOfType<int64_t>(name)
               ? static_cast<double>(arguments_.GetSingleArgument<int64_t>(name, 1))
               : arguments_.GetSingleArgument<float>(name, 1);
  }

  static bool HasDims(const caffe2::Tensor& tensor, const Dims& dims) {
    // With a predicate this is a short loop rather than a call to memcmp.
    return std::ranges::equal(tensor.sizes(), dims, std::equal_to<int64_t>());
  }

  [[gnu::cold, gnu::noinline]] void Replan(const Inputs& in) {
    plan_.reset();
    for (size_t i = 0; i < shapes_.size(); ++i) shapes_[i] = in[i]->sizes().vec();
    plan_ = form_.plan(arguments_, shapes_);
  }

  template <typename T>
  static const T* Read(const Inputs& in, int index) {
    CAFFE_ENFORCE(in[index]->IsType<T>(), "input ", index, " is ", in[index]->dtype().name(),
                  " but input 0 is ", in[0]->dtype().name());
    return in[index]->data<T>();
  }

  // Output() alone would be right too, but it costs as much as a small product.
  template <typename T>
  T* Allocate(const Dims& dims) {
    caffe2::Blob* blob = this->OutputBlob(0);
    caffe2::Tensor* out =
        blob->IsType<caffe2::Tensor>() ? blob->GetMutable<caffe2::Tensor>() : nullptr;
    if (!out || !*out || out->GetDevice() != this->context_.device() || !HasDims(*out, dims)) {
      out = this->Output(0, dims, at::dtype<T>());
    }
    return out->mutable_data<T>();
  }

  template <typename T>
  void Compute(const Plan& plan, const Inputs& in) {
    Operands<T> operands{.a = Read<T>(in, 0),
                         .b = Read<T>(in, 1),
                         .c = has_c_ ? Read<T>(in, 2) : nullptr,
                         .alpha = static_cast<T>(alpha_),
                         .beta = static_cast<T>(beta_)};
    if (has_c_ && beta_ != 0 && plan.c.operand_count() != plan.count &&
        this->IsInputOutputAlias(2, 0)) {
      // C is about to grow into the output.
      c_copy_.CopyFrom(*in[2], /*async=*/true);
      operands.c = c_copy_.data<T>();
    }
    operands.out = Allocate<T>(plan.dims);
    gemm::Run(plan, operands, device_.GemmBackend(this->context_));
  }

  const Form& form_;
  const Arguments arguments_;
  const double alpha_;
  const double beta_;
  const bool has_c_;
  Shapes shapes_;  // Those that plan_ was made for.
  std::optional<Plan> plan_;
  caffe2::Tensor c_copy_{Device::Context::GetDeviceType()};
  Device device_;
};

template <typename Device, const Form& kForm>
struct Op final : GuardedOp<Device> {
  Op(const caffe2::OperatorDef& def, caffe2::Workspace* workspace)
      : GuardedOp<Device>(kForm, def, workspace) {}
};

}  // namespace quantscope::gemm
