#include "observers/dnnlowp_settings.h"

#include "c10/util/Flags.h"
#include "caffe2/utils/proto_utils.h"
#include "quant/fail.h"

C10_DECLARE_int32(caffe2_dnnlowp_activation_quantization_precision);
C10_DECLARE_int32(caffe2_dnnlowp_weight_quantization_precision);
C10_DECLARE_string(caffe2_dnnlowp_activation_quantization_kind);
C10_DECLARE_string(caffe2_dnnlowp_weight_quantization_kind);
C10_DECLARE_bool(caffe2_dnnlowp_preserve_activation_sparsity);
C10_DECLARE_bool(caffe2_dnnlowp_preserve_weight_sparsity);
C10_DECLARE_double(caffe2_dnnlowp_activation_p99_threshold);
C10_DECLARE_double(caffe2_dnnlowp_weight_p99_threshold);
C10_DECLARE_bool(caffe2_dnnlowp_force_scale_power_of_two);

namespace quantscope {

ChooseOptions SettingsFor(std::string_view kind, const Grid& grid, double p99_threshold) {
  ChooseOptions options{ParseMethod(kind), grid};
  if (options.method == Method::kPercentile) {
    if (!(p99_threshold > 0.5 && p99_threshold < 1)) {
      Fail("p99_threshold is {}; allowed are values strictly between 0.5 and 1", p99_threshold);
    }
    options.percentile = 100 * p99_threshold;
  }
  options.Validate();
  return options;
}

ChooseOptions DnnlowpSettings(const caffe2::OperatorDef& op, bool is_weight) {
  const caffe2::ArgumentHelper arguments(op);
  const auto setting = [&]<typename T>(std::string_view name, const T& activation,
                                       const T& weight) {
    return arguments.GetSingleArgument<T>(
        fmt::format(fmt::runtime(name), is_weight ? "weight" : "activation"),
        is_weight ? weight : activation);
  };
  const Grid grid{
      .bits = setting("{}_precision", FLAGS_caffe2_dnnlowp_activation_quantization_precision,
                      FLAGS_caffe2_dnnlowp_weight_quantization_precision),
      .symmetric =
          setting("preserve_{}_sparsity", FLAGS_caffe2_dnnlowp_preserve_activation_sparsity,
                  FLAGS_caffe2_dnnlowp_preserve_weight_sparsity),
      .power_of_two = arguments.GetSingleArgument<bool>(
          "force_scale_power_of_two", FLAGS_caffe2_dnnlowp_force_scale_power_of_two)};
  return SettingsFor(
      setting("{}_quantization_kind", FLAGS_caffe2_dnnlowp_activation_quantization_kind,
              FLAGS_caffe2_dnnlowp_weight_quantization_kind),
      grid,
      setting("{}_p99_threshold", FLAGS_caffe2_dnnlowp_activation_p99_threshold,
              FLAGS_caffe2_dnnlowp_weight_p99_threshold));
}

}  // namespace quantscope
