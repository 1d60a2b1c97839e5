#include "calibrate/drift/drift_report.h"

#include <fmt/ranges.h>

#include "calibrate/report/html.h"
#include "calibrate/report/plots.h"
#include "quant/shared_loop.h"

namespace quantscope {
namespace {

using html::Escaped;
using html::NumberCell;
using html::Percent;

bool IsWorthALine(const TensorDrift& tensor) {
  return tensor.reference.params ||
         std::ranges::count(tensor.changes, Change::kNone) < std::ssize(tensor.changes);
}

std::string Finding(const TensorDrift& tensor, size_t window) {
  const RangeUse& now = tensor.uses[window];
  if (tensor.changes[window] != Change::kNotFinite)
    return std::string(NameOf(tensor.changes[window]));
  return fmt::format("has {} NaN and {} inf values", now.nans, now.infinities);
}

std::vector<std::string> Verdict(const Drift& drift) {
  const TensorDrift* cause = drift.cause();
  if (cause == nullptr) {
    return {drift.windows.size() == 1
                ? "The ranges fit."
                : fmt::format("The ranges fit in all {} windows.", drift.windows.size())};
  }
  const RangeUse& before = cause->calibrated;
  const RangeUse& now = cause->uses[drift.reported];
  std::vector<std::string> lines{
      fmt::format("The ranges do not fit. The first tensor that has moved is {}{}, which {}.",
                  cause->is_input ? "the input " : "", Describe(cause->reference.key),
                  Finding(*cause, drift.reported))};
  if (cause->changes[drift.reported] != Change::kNotFinite) {
    lines.push_back(fmt::format(
        "It spans {:.4g} to {:.4g}, and {} of it {}. At calibration it spanned {:.4g} to {:.4g}.",
        now.low, now.high, Percent(now.clipped_share),
        cause->reference.is_float_input ? "is out of range" : "is clipped", before.low,
        before.high));
  }
  if (drift.windows.size() > 1) {
    const auto first = std::ranges::find(drift.windows, false, &Drift::Window::fits);
    lines.push_back(fmt::format(
        "{} of {} windows do not fit. The first is {}, and the figures are of the last, {}.",
        std::ranges::count(drift.windows, false, &Drift::Window::fits), drift.windows.size(),
        first->name, drift.windows[drift.reported].name));
  }
  lines.emplace_back(cause->is_input
                         ? "Check how that input is prepared. If the change is meant, calibrate "
                           "again on recent data."
                         : "If the data has changed for good, calibrate again on recent data.");
  return lines;
}

std::string DriftRow(const Drift& drift, size_t index) {
  const TensorDrift& tensor = drift.tensors[index];
  if (!IsWorthALine(tensor)) return "";
  const RangeUse& before = tensor.calibrated;
  const RangeUse& now = tensor.uses[drift.reported];
  const std::string finding = Finding(tensor, drift.reported);
  std::string row = finding.empty() ? "<tr>" : R"(<tr class="moved">)";
  row += html::NameCell(Describe(tensor.reference.key), tensor.reference.is_float_input
                                                            ? "net input, read in float"
                                                        : tensor.is_input ? "net input"
                                                                          : "");
  row += NumberCell(static_cast<double>(index), fmt::to_string(index));
  row += fmt::format("<td><strong>{}</strong></td>", finding);
  if (!tensor.reference.params)
    return row + "<td></td><td></td>" + NumberCell(NAN, "") + NumberCell(NAN, "") +
           NumberCell(NAN, "") + "</tr>\n";

  std::vector<Span> spans;
  spans.reserve(drift.windows.size());
  for (size_t window = 0; window < drift.windows.size(); ++window) {
    spans.push_back({tensor.uses[window].low, tensor.uses[window].high,
                     tensor.changes[window] != Change::kNone});
  }
  const QuantParams& params = *tensor.reference.params;
  row += fmt::format("<td>{}</td><td>{}</td>", PlotOverTime(spans, params),
                     PlotHistogram(tensor.histogram, params, &tensor.reference.calibrated));
  const auto beside = [](std::string_view present, std::string_view past) {
    return fmt::format("{}<small>was {}</small>", Escaped(present), Escaped(past));
  };
  row += NumberCell(now.clipped_share,
                    beside(Percent(now.clipped_share), Percent(before.clipped_share)));
  row += NumberCell(now.levels, beside(fmt::to_string(now.levels), fmt::to_string(before.levels)));
  return row +
         NumberCell(now.sqnr_db,
                    beside(html::Decibels(now.sqnr_db), html::Decibels(before.sqnr_db))) +
         "</tr>\n";
}

}  // namespace

std::string FormatDriftText(const Drift& drift) {
  constexpr std::string_view kLine = "{:>8} {:>8}  {:>6} {:>4}  {:>9} {:>9}  {}\n";
  std::string text = fmt::format(kLine, "Clipped", "was", "Levels", "was", "SQNR", "was", "Tensor");
  for (const TensorDrift& tensor : drift.tensors) {
    const RangeUse& before = tensor.calibrated;
    const RangeUse& now = tensor.uses[drift.reported];
    const std::string finding = Finding(tensor, drift.reported);
    const std::string name = Describe(tensor.reference.key) +
                             (tensor.reference.is_float_input ? " (float)" : "") +
                             (finding.empty() ? "" : "  <- " + finding);
    if (tensor.reference.params) {
      text += fmt::format(kLine, Percent(now.clipped_share), Percent(before.clipped_share),
                          now.levels, before.levels, html::Decibels(now.sqnr_db),
                          html::Decibels(before.sqnr_db), name);
    } else if (!finding.empty()) {
      text += fmt::format(kLine, "", "", "", "", "", "", name);
    }
  }
  text += '\n';
  for (const std::string& warning : drift.warnings) text += "Warning: " + warning + '\n';
  for (const std::string& line : Verdict(drift)) text += line + '\n';
  return text;
}

std::string FormatDriftPage(const Drift& drift) {
  std::string body =
      fmt::format(R"(<h1>Drift</h1><div id="verdict" class="{}">)", drift.fits() ? "" : "moved");
  for (const std::string& line : Verdict(drift)) body += "<p>" + Escaped(line) + "</p>";
  body += "</div>" + html::WarningList(drift.warnings);
  body += fmt::format(
      "<h2>Tensors</h2><p>The band is the deployed range. Over time, each bar is one window, from "
      "{} "
      "on, and spans all but a thousandth of its values at each end. The histogram is of {}, on a "
      "log scale, and the line is the calibration's.</p>",
      Escaped(drift.windows.front().name), Escaped(drift.windows[drift.reported].name));
  std::vector<std::string> rows(drift.tensors.size());
  ForEachHistogram(rows.size(), [&](size_t index) { rows[index] = DriftRow(drift, index); });
  const html::Table table{
      "tensors",
      {"Tensor", "Order", "Finding", "Over time", "Histogram", "Clipped", "Levels", "SQNR"},
      "Order",
      false,
      {{"All with a range", ""}, {"Those that have moved", "moved"}}};
  return html::Page(body + table.With(fmt::to_string(fmt::join(rows, ""))));
}

}  // namespace quantscope
