#include "calibrate/report/report_plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "quant/linear_bins.h"

namespace quantscope {

std::string PlotHistogram(const Histogram& histogram, const QuantParams& params) {
  if (histogram.count() == 0) return "no finite values";
  constexpr int kBars = 96;
  constexpr int kHeight = 40;
  // Bars are one unit wide, and the view is as wide as it takes to show the range too.
  const LinearBins bins = ToLinearBins(histogram, kBars);
  const double reach = std::max(bins.max, params.max()) - std::min(bins.min, params.min());
  const double width = std::max((bins.max - bins.min) / kBars, reach / (kBars * kBars));
  const auto position = [&](double value) { return (value - bins.min) / width; };
  const double low = position(params.min());
  const double high = position(params.max());
  const double margin = params.scale / 2 / width;

  const double tallest = std::log1p(static_cast<double>(std::ranges::max(bins.counts)));
  std::string kept;
  std::string clipped;
  for (int bar = 0; bar < kBars; ++bar) {
    if (bins.counts[bar] == 0) continue;
    const double height = kHeight * std::log1p(static_cast<double>(bins.counts[bar])) / tallest;
    const bool outside = bar + 1 < low - margin || bar > high + margin;
    (outside ? clipped : kept) += fmt::format("M{} 0v-{}h1V0", bar, std::ceil(height));
  }
  const double left = std::min(low, 0.0);
  return fmt::format(
      R"(<svg viewBox="{0:.1f} -{1} {2:.1f} {1}" preserveAspectRatio="none" role="img">)"
      R"(<rect x="{3:.1f}" y="-{1}" width="{4:.1f}" height="{1}"/>)"
      R"(<path d="{5}"/><path class="clipped" d="{6}"/></svg>)",
      left, kHeight, std::max<double>(high, kBars) - left, low, high - low, kept, clipped);
}

}  // namespace quantscope
