// The pictures in the report and the drift page, as inline SVG.
#pragma once

#include <span>
#include <string>

#include "convert/summary.h"
#include "quant/histogram.h"
#include "quant/params.h"

namespace quantscope {

// Bars on a log scale, over a band that shows the range of `params`. `earlier`, if given, is drawn
// behind them in outline. The values at the two ends stand beneath.
std::string PlotHistogram(const Histogram& histogram, const QuantParams& params,
                          const Histogram* earlier = nullptr);

// Speed-up against SQNR.
std::string PlotCurve(std::span<const CurvePoint> curve);

// The option that asks for this point of a curve.
std::string OptionFor(const CurvePoint& point);

struct Span {
  double low = 0;
  double high = 0;
  bool alarming = false;
};

// One upright bar for each time, over a band that shows the range of `params`.
std::string PlotOverTime(std::span<const Span> spans, const QuantParams& params);

}  // namespace quantscope
