#include "calibrate/report/plots.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "quant/distribution.h"

namespace quantscope {
namespace {

constexpr int kBars = 96;
constexpr int kHeight = 40;

// Maps the interval [low, high] onto [start, end].
struct Axis {
  double low;
  double high;
  double start;
  double end;

  double operator()(double value) const {
    return start + (end - start) * (value - low) / (high - low);
  }

  // About five round numbers within it.
  std::vector<double> Ticks() const {
    const double decade = std::pow(10, std::floor(std::log10((high - low) / 4)));
    const double per_decade = (high - low) / decade;
    const double step = decade * (per_decade > 20 ? 5 : per_decade > 8 ? 2 : 1);
    std::vector<double> ticks;
    for (int i = static_cast<int>(std::ceil(low / step)); i * step <= high; ++i)
      ticks.push_back(i * step);
    return ticks;
  }
};

// Shares are drawn, so that histograms of different sizes can be compared. `decades` fit the
// height.
std::array<double, kBars> BarHeights(const Histogram& histogram, const Axis& x, double decades) {
  const Distribution values(histogram);
  std::array<double, kBars> heights{};
  uint64_t placed = 0;
  for (int bar = 0; bar < kBars; ++bar) {
    const double edge = std::lerp(x.low, x.high, (bar + 1.0) / kBars);
    const uint64_t below =
        bar + 1 == kBars ? values.count() : std::max(placed, values.CountBelow(edge));
    const double share = static_cast<double>(below - placed) / static_cast<double>(values.count());
    if (share > 0)
      heights[bar] = std::max(1.0, std::round(kHeight * (1 + std::log10(share) / decades)));
    placed = below;
  }
  return heights;
}

}  // namespace

std::string PlotHistogram(const Histogram& histogram, const QuantParams& params,
                          const Histogram* earlier) {
  if (histogram.count() == 0) return "no finite values";
  if (earlier != nullptr && earlier->count() == 0) earlier = nullptr;
  const Histogram& other = earlier != nullptr ? *earlier : histogram;
  const Axis x{std::min({histogram.min(), other.min(), params.min()}),
               std::max({histogram.max(), other.max(), params.max()}), 0, kBars};
  const double decades =
      std::log10(4.0 * static_cast<double>(std::max(histogram.count(), other.count())));

  std::string outline;
  if (earlier != nullptr) {
    for (const double height : BarHeights(*earlier, x, decades))
      outline += fmt::format("V-{}h1", height);
  }
  std::string kept;
  std::string clipped;
  const std::array heights = BarHeights(histogram, x, decades);
  for (int bar = 0; bar < kBars; ++bar) {
    const bool outside =
        bar + 1 < x(params.min() - params.scale / 2) || bar > x(params.max() + params.scale / 2);
    if (heights[bar] > 0)
      (outside ? clipped : kept) += fmt::format("M{} 0v-{}h1V0", bar, heights[bar]);
  }
  return fmt::format(
      R"(<svg class="small" viewBox="0 -{0} {1} {0}" preserveAspectRatio="none" role="img">)"
      R"(<rect x="{2:.1f}" y="-{0}" width="{3:.1f}" height="{0}"/>)"
      R"(<path d="{4}"/><path class="clipped" d="{5}"/><path class="earlier" d="M0 0{6}"/></svg>)"
      R"(<small class="ends"><span>{7:.4g}</span><span>{8:.4g}</span></small>)",
      kHeight, kBars, x(params.min()), x(params.max()) - x(params.min()), kept, clipped, outline,
      x.low, x.high);
}

std::string OptionFor(const CurvePoint& point) {
  return fmt::format("--min_sqnr={:.1f}", std::floor(10 * point.sqnr_db) / 10);
}

std::string PlotCurve(std::span<const CurvePoint> curve) {
  // Beyond this lie nets that are as good as float.
  const double most_decibels = std::max(curve.front().sqnr_db + 20, 60.0);
  const auto decibels = [&](const CurvePoint& point) {
    return std::min(point.sqnr_db, most_decibels);
  };
  const auto [slowest, fastest] = std::ranges::minmax(curve, {}, &CurvePoint::speedup);
  const double margin = 0.03 * fastest.speedup;
  const Axis x{decibels(curve.front()) - 1, decibels(curve.back()) + 1, 50, 630};
  const Axis y{std::min(slowest.speedup, 1.0) - margin, std::max(fastest.speedup, 1.0) + margin,
               210, 14};

  std::string svg =
      R"(<svg id="curve" viewBox="0 0 640 250" role="img" aria-label="Speed-up against SQNR">)";
  for (const double tick : x.Ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} 14V210"/><text x="{0:.1f}" y="226">{1:g}</text>)",
        x(tick), tick);
  }
  for (const double tick : y.Ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M50 {0:.1f}H630"/><text x="26" y="{0:.1f}" dy="4">{1:g}x</text>)",
        y(tick), tick);
  }
  svg += R"(<text x="340" y="244">Output SQNR, dB</text>)";
  std::string line;
  std::string dots;
  for (const CurvePoint& point : curve) {
    line += fmt::format("{:.1f},{:.1f} ", x(decibels(point)), y(point.speedup));
    dots += fmt::format(
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}: {:.2f}x</title></circle>)",
        point.chosen ? "chosen" : "", x(decibels(point)), y(point.speedup), point.chosen ? 7 : 4,
        point.chosen ? "This net" : OptionFor(point), point.speedup);
  }
  return svg + fmt::format(R"(<polyline points="{}"/>{}</svg>)", line, dots);
}

std::string PlotOverTime(std::span<const Span> spans, const QuantParams& params) {
  Axis y{params.min(), params.max(), kHeight, 0};
  for (const Span& span : spans) {
    y.low = std::min(y.low, span.low);
    y.high = std::max(y.high, span.high);
  }
  std::string calm;
  std::string alarming;
  for (size_t time = 0; time < spans.size(); ++time) {
    const Span& span = spans[time];
    (span.alarming ? alarming : calm) +=
        fmt::format("M{}.1 {:.1f}h.8v{:.1f}h-.8", time, y(span.high),
                    std::max(y(span.low) - y(span.high), 0.5));
  }
  return fmt::format(
      R"(<svg class="small time" viewBox="0 0 {0} {1}" preserveAspectRatio="none" role="img">)"
      R"(<rect y="{2:.1f}" width="{0}" height="{3:.1f}"/><path d="{4}"/><path class="clipped" d="{5}"/></svg>)",
      spans.size(), kHeight, y(params.max()), y(params.min()) - y(params.max()), calm, alarming);
}

}  // namespace quantscope
