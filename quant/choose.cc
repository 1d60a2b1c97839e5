#include "quant/choose.h"

#include <array>
#include <cctype>

#include "quant/distribution.h"
#include "quant/fail.h"
#include "quant/least_divergence.h"
#include "quant/least_error.h"

namespace quantscope {
namespace {

struct MethodName {
  std::string_view name;
  Method method;
};

// Our own name for each method comes first.
constexpr auto kMethodNames = std::to_array<MethodName>({
    {"min_max", Method::kMinMax},
    {"l2", Method::kL2},
    {"l1", Method::kL1},
    {"kl", Method::kKl},
    {"percentile", Method::kPercentile},
    {"l2_approx", Method::kL2},
    {"p99", Method::kPercentile},
    {"min_max_quantization", Method::kMinMax},
    {"l2_min_quantization", Method::kL2},
    {"l2_min_quantization_approx", Method::kL2},
    {"l1_min_quantization", Method::kL1},
    {"kl_min_quantization", Method::kKl},
    {"p99_quantization", Method::kPercentile},
});

// What is left out is split evenly between the tails, unless one of them ends at zero anyway.
QuantParams CoverShare(const Distribution& values, double share, const Grid& grid) {
  const double tail = (1 - share) / (values.min() < 0 && values.max() > 0 ? 2 : 1);
  const double low = values.Quantile(values.min() < 0 ? tail : 0);
  const double high = values.Quantile(values.max() > 0 ? 1 - tail : 1);
  // Sparse data can leave nothing but zeros between them.
  if (low == 0 && high == 0) return ParamsForRange(values.min(), values.max(), grid);
  return ParamsForRange(low, high, grid);
}

}  // namespace

Method ParseMethod(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const MethodName& known : kMethodNames) {
    if (std::ranges::equal(name, known.name, {}, lower)) return known.method;
  }
  Fail("unknown method '{}'; allowed are min_max, l2, l1, kl, percentile, l2_approx and p99", name);
}

std::string_view NameOf(Method method) {
  return std::ranges::find(kMethodNames, method, &MethodName::method)->name;
}

ChooseOptions ChooseOptions::Parse(const std::optional<std::string>& method,
                                   std::optional<double> percentile, const Grid& grid) {
  const std::string name = method.value_or(percentile ? "percentile" : "l2");
  ChooseOptions options{ParseMethod(name), grid};
  const bool is_p99 = name.find("99") != std::string::npos;
  options.percentile = percentile.value_or(is_p99 ? 99 : options.percentile);
  options.Validate();
  return options;
}

void ChooseOptions::Validate() const {
  if (grid.bits < 2 || grid.bits > 16) Fail("bits is {}; allowed are 2 to 16", grid.bits);
  if (grid.max_level() < 1 || grid.max_level() >= 1 << grid.bits) {
    Fail("the top level is {}; allowed are 1 to {}", grid.max_level(), (1 << grid.bits) - 1);
  }
  if (const int zero = grid.fixed_zero_point.value_or(0); zero < 0 || zero > grid.max_level()) {
    Fail("the zero point is {}; allowed are 0 to {}", zero, grid.max_level());
  }
  if (!(percentile > 50 && percentile <= 100)) {
    Fail("percentile is {}; allowed are values above 50, up to 100", percentile);
  }
}

QuantParams Choose(const Histogram& histogram, const ChooseOptions& options) {
  options.Validate();
  const Grid& grid = options.grid;
  if (options.method == Method::kMinMax || !(histogram.min() < histogram.max())) {
    return ParamsForRange(histogram.min(), histogram.max(), grid);
  }
  const Distribution values(histogram);
  switch (options.method) {
    case Method::kL1:
      return LeastError(values, Norm::kL1, grid);
    case Method::kKl:
      return LeastDivergence(values, grid);
    case Method::kPercentile:
      return CoverShare(values, options.percentile / 100, grid);
    default:
      return LeastError(values, Norm::kL2, grid);
  }
}

Distortion MeasureDistortion(const Histogram& histogram, const QuantParams& params) {
  return MeasureDistortion(Distribution(histogram), params);
}

Distortion MeasureDistortion(const Distribution& values, const QuantParams& params) {
  if (values.count() == 0) return {};
  const Magnitudes& positive = values.side(kPositive);
  const Magnitudes& negative = values.side(kNegative);
  const double margin = params.scale / 2.0;
  const uint64_t clipped =
      positive.CountAbove(params.max() + margin) + negative.CountAbove(margin - params.min());
  const auto count = static_cast<double>(values.count());
  return {(positive.sum_of_squares() + negative.sum_of_squares()) / count,
          TotalError(values, Norm::kL2, params) / count, static_cast<double>(clipped) / count};
}

}  // namespace quantscope
