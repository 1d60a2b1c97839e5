#include "calibrate/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calibrate/report/report_plot.h"
#include "quant/dump_file.h"

namespace quantscope {
namespace {

constexpr std::string_view kPage =
#include "report_page.inc"
    ;

constexpr size_t kMostOutputs = 8;  // That each get a figure.

std::string Escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html;
}

std::string Decibels(double sqnr) {
  if (std::isnan(sqnr)) return "no signal";
  return sqnr >= 200 ? "exact" : fmt::format("{:.1f} dB", sqnr);
}

struct Figure {
  std::string label;
  std::string value;
  std::string detail;
};

std::vector<Figure> Figures(const ConversionSummary& c) {
  std::vector<Figure> figures{{"Output SQNR", "unknown", "no samples could be held out"}};
  if (c.sqnr_db) {
    figures = {
        {"Output SQNR", Decibels(*c.sqnr_db),
         fmt::format("worst output, against float, on {} held-out samples", c.judged_samples)}};
  }
  for (const auto& [name, sqnr_db] : c.outputs) {
    if (c.outputs.size() > 1 && c.outputs.size() <= kMostOutputs)
      figures.push_back({"  of one output", Decibels(sqnr_db), name});
  }
  if (c.top1_agreement) {
    figures.push_back(
        {"Top-1 agreement", fmt::format("{:.2f}%", 100 * *c.top1_agreement), "with float"});
  }
  figures.push_back(
      {"Latency", fmt::format("{:.3g} ms", 1e3 * c.int8_seconds),
       fmt::format("for a batch of {}; float {:.3g} ms; speed-up {:.2f}x", c.batch_size,
                   1e3 * c.float_seconds, c.float_seconds / c.int8_seconds)});
  figures.push_back({"Size", fmt::format("{:.3g} MB", 1e-6 * c.int8_bytes),
                     fmt::format("float {:.3g} MB", 1e-6 * c.float_bytes)});
  figures.push_back({"Int8 layers",
                     fmt::to_string(std::ranges::count(c.layers, true, &LayerSummary::int8)),
                     fmt::format("of {}; ranges by {}", c.layers.size(), NameOf(c.method))});
  return figures;
}

// `key` is what the column sorts by.
std::string NumberCell(double key, std::string_view text) {
  return fmt::format(R"(<td class="number" data-key="{}">{}</td>)",
                     std::isnan(key) ? -1e300 : std::clamp(key, -1e300, 1e300), text);
}

std::string Table(std::string_view id, std::initializer_list<std::string_view> columns,
                  std::string_view sorted_by, const std::string& rows) {
  std::string head;
  for (const std::string_view column : columns) {
    head += fmt::format("<th{}><button>{}</button></th>",
                        column == sorted_by ? R"( aria-sort="ascending")" : "", column);
  }
  return fmt::format(R"(<table id="{}"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>)", id,
                     head, rows);
}

struct TensorRow {
  double sqnr;
  std::string html;
};

TensorRow MakeRow(const TensorRecord& tensor, const QuantParams& params, bool has_bins,
                  std::string_view held_as) {
  const Histogram& histogram = tensor.histogram;
  const Distortion distortion = MeasureDistortion(histogram, params);
  // A bare range says nothing about the error.
  const double sqnr =
      has_bins ? 10 * std::log10(distortion.mean_square / distortion.mean_squared_error) : NAN;
  const auto measured = [&](std::string text) { return has_bins ? std::move(text) : "unknown"; };
  const double error = std::sqrt(distortion.mean_squared_error);
  std::string html = fmt::format(
      R"(<tr><td class="name">{}<small>{}{}</small></td>)", Escaped(Describe(tensor.key)),
      tensor.is_input() ? "net input" : Escaped(tensor.op_type), held_as);
  html += NumberCell(tensor.op_index, tensor.is_input() ? "" : fmt::to_string(tensor.op_index));
  html +=
      fmt::format(R"(<td data-key="{}">{})", histogram.count(), PlotHistogram(histogram, params));
  if (histogram.count() != 0) {
    html += fmt::format(R"(<small class="ends"><span>{:.4g}</span><span>{:.4g}</span></small>)",
                        histogram.min(), histogram.max());
  }
  html += "</td>";
  html += NumberCell(params.scale,
                     fmt::format("{:.4g} to {:.4g}<small>scale {:.4g}, zero point {}</small>",
                                 params.min(), params.max(), params.scale, params.zero_point));
  html += NumberCell(distortion.clipped_share,
                     measured(fmt::format("{:.3g}%", 100 * distortion.clipped_share)));
  html += NumberCell(error, measured(fmt::format("{:.3g}", error)));
  html += NumberCell(sqnr, measured(Decibels(sqnr))) + "</tr>\n";
  return {std::isnan(sqnr) ? -HUGE_VAL : sqnr, std::move(html)};
}

std::string TensorTable(const Dump& dump, const ChooseOptions& choose,
                        const ConversionSummary* conversion) {
  std::vector<TensorRow> rows;
  for (const TensorRecord& tensor : dump.tensors) {
    const bool int8 = conversion != nullptr && conversion->params.contains(tensor.key);
    rows.push_back(MakeRow(tensor,
                           int8 ? conversion->params.at(tensor.key) : Choose(dump, tensor, choose),
                           !dump.ranges_only,
                           conversion == nullptr ? ""
                           : int8                ? " · <b>int8</b>"
                                                 : " · not stored as int8"));
  }
  std::ranges::stable_sort(rows, {}, &TensorRow::sqnr);
  std::string html;
  for (const TensorRow& row : rows) html += row.html;
  return fmt::format(
             "<h2>Tensors</h2><p>Counts are on a log scale. The band is the chosen range, and red "
             "bars are clipped. {} the {} method at {} bits.</p>",
             conversion == nullptr ? "Ranges follow"
                                   : "Where a tensor is not int8, its range follows",
             NameOf(dump.ranges_only ? Method::kMinMax : choose.method), choose.grid.bits) +
         Table("tensors",
               {"Tensor", "Operator", "Histogram", "Range", "Clipped", "RMS error", "SQNR"}, "SQNR",
               html);
}

std::string LayerTable(std::vector<LayerSummary> layers) {
  std::ranges::stable_sort(layers, {}, &LayerSummary::int8);
  std::string html;
  for (const LayerSummary& layer : layers) {
    html += fmt::format(R"(<tr>{}<td>{}</td><td class="name">{}</td><td>{}</td><td>{}</td></tr>)"
                        "\n",
                        NumberCell(layer.op_index, fmt::to_string(layer.op_index)),
                        Escaped(layer.type), Escaped(layer.output),
                        layer.int8           ? "<b>int8</b>"
                        : layer.int8_weights ? "float, from int8 weights"
                                             : "float",
                        Escaped(layer.reason));
  }
  return "<h2>Layers</h2>" +
         Table("layers", {"Operator", "Type", "Output", "Runs as", "Why"}, "Runs as", html);
}

std::string WarningList(const std::vector<std::string>& warnings) {
  if (warnings.empty()) return "";
  std::string items;
  for (const std::string& warning : warnings) items += "<li>" + Escaped(warning) + "</li>";
  return fmt::format(
      R"(<details id="warnings" open><summary>Warnings: {}</summary><ul>{}</ul></details>)",
      warnings.size(), items);
}

}  // namespace

std::string FormatReport(const Dump& dump, const ChooseOptions& choose,
                         const ConversionSummary* conversion) {
  std::string body = fmt::format(
      "<h1>{}</h1><p>{} tensors{}</p>",
      dump.net_name.empty() ? "Calibration report" : Escaped(dump.net_name), dump.tensors.size(),
      dump.runs == 0 ? "" : fmt::format(", observed over {} runs", dump.runs));
  std::vector<std::string> warnings = dump.Warnings();
  if (conversion != nullptr) {
    body += R"(<dl id="figures">)";
    for (const auto& [label, value, detail] : Figures(*conversion)) {
      body += fmt::format("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>", label, value,
                          Escaped(detail));
    }
    body += "</dl>";
    warnings.insert(warnings.begin(), conversion->warnings.begin(), conversion->warnings.end());
  }
  body += WarningList(warnings) + TensorTable(dump, choose, conversion);
  if (conversion != nullptr) body += LayerTable(conversion->layers);

  constexpr std::string_view kMarker = "<!-- body -->";
  return std::string(kPage).replace(kPage.find(kMarker), kMarker.size(), body);
}

std::string FormatSummary(const ConversionSummary& conversion) {
  std::string text;
  for (const auto& [label, value, detail] : Figures(conversion)) {
    text += fmt::format("{:<16} {:<9} {}\n", label, value, detail);
  }
  for (const std::string& warning : conversion.warnings) text += "Warning: " + warning + '\n';
  return text;
}

}  // namespace quantscope
