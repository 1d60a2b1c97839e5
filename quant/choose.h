// From a histogram to quantization parameters.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "quant/histogram.h"
#include "quant/params.h"

namespace quantscope {

class Distribution;

enum class Method {
  kMinMax,      // Covers every value.
  kL2,          // Least squared rounding and clipping error.
  kL1,          // Least absolute rounding and clipping error.
  kKl,          // Least divergence between the distribution and its quantized form.
  kPercentile,  // Covers a given share of the values.
};

// Also takes the names that Caffe2's flags use, in any letter case. Throws Error with the list.
Method ParseMethod(std::string_view name);
std::string_view NameOf(Method method);

struct ChooseOptions {
  Method method = Method::kL2;
  Grid grid;
  double percentile = 99.99;  // For kPercentile.

  // From what a user gave. A percentile alone picks its method, and the name p99 its percentile.
  static ChooseOptions Parse(const std::optional<std::string>& method,
                             std::optional<double> percentile, const Grid& grid = {});

  // Throws Error, saying what is allowed.
  void Validate() const;
};

QuantParams Choose(const Histogram& histogram, const ChooseOptions& options = {});

// What quantizing a histogram's finite values costs.
struct Distortion {
  double mean_square = 0;  // Of the values themselves.
  double mean_squared_error = 0;
  double clipped_share = 0;  // More than half a step outside the levels.

  // The signal-to-quantization-noise ratio, in decibels.
  double sqnr_db() const { return 10 * std::log10(mean_square / mean_squared_error); }
};

Distortion MeasureDistortion(const Histogram& histogram, const QuantParams& params);
Distortion MeasureDistortion(const Distribution& values, const QuantParams& params);

}  // namespace quantscope
