#include "calibrate/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calibrate/report/html.h"
#include "calibrate/report/plots.h"
#include "quant/dump_file.h"
#include "quant/shared_loop.h"

namespace quantscope {
namespace {

// Three digits, or as many as keep a large number from getting an exponent.
std::string Amount(double number) {
  return number < 100 ? fmt::format("{:.3g}", number) : fmt::format("{:.0f}", number);
}

using html::Decibels;
using html::Escaped;
using html::Figure;
using html::NameCell;
using html::NumberCell;
using html::Percent;

std::vector<Figure> AccuracyFigures(const ConversionSummary& c) {
  if (!c.sqnr_db) return {{"Output SQNR", "unknown", "no samples could be held out"}};
  const std::string samples = fmt::format("on {} {} samples", c.judged_samples,
                                          c.judged_on_test_data ? "test" : "held-out");
  std::vector<Figure> figures{
      {"Output SQNR", Decibels(*c.sqnr_db),
       fmt::format("{}against float, {}", c.outputs.size() > 1 ? "worst output, " : "", samples)}};
  if (c.top1_agreement) {
    figures.push_back({"Top-1 agreement", fmt::format("{:.1f}%", 100 * *c.top1_agreement),
                       "with float, " + samples});
  }
  return figures;
}

std::vector<Figure> Figures(const ConversionSummary& c) {
  std::vector<Figure> figures = AccuracyFigures(c);
  figures.push_back({"Latency", fmt::format("{} ms", Amount(1e3 * c.int8_seconds)),
                     fmt::format("for a batch of {}; float {} ms; speed-up {:.2f}x", c.batch_size,
                                 Amount(1e3 * c.float_seconds), c.float_seconds / c.int8_seconds)});
  figures.push_back({"Size", fmt::format("{} MB", Amount(1e-6 * c.int8_bytes)),
                     fmt::format("{:.0f}% of the {} MB given", 100.0 * c.int8_bytes / c.float_bytes,
                                 Amount(1e-6 * c.float_bytes))});
  const auto is_int8 = [](const LayerSummary& layer) { return layer.is_conv_or_fc && layer.int8; };
  figures.push_back({"Int8 layers", fmt::to_string(std::ranges::count_if(c.layers, is_int8)),
                     fmt::format("of {} Conv and FC; ranges by {}",
                                 std::ranges::count(c.layers, true, &LayerSummary::is_conv_or_fc),
                                 NameOf(c.method))});
  return figures;
}

std::string OutputList(const ConversionSummary& conversion) {
  if (conversion.outputs.size() < 2) return "";
  std::string items;
  for (const auto& [name, sqnr_db] : conversion.outputs) {
    items += fmt::format("<li>{} <b>{}</b></li>", Escaped(name), Decibels(sqnr_db));
  }
  return fmt::format(R"(<ul id="outputs" aria-label="SQNR of each output">{}</ul>)", items);
}

std::string CurveSection(const std::vector<CurvePoint>& curve) {
  if (curve.size() < 2) return "";
  std::string rows;
  for (const CurvePoint& point : curve) {
    rows += fmt::format(R"(<tr{}><td>{}</td><td>{}</td><td>{:.2f}x</td></tr>)",
                        point.chosen ? R"( class="chosen")" : "",
                        point.chosen ? "This net" : "<code>" + OptionFor(point) + "</code>",
                        Decibels(point.sqnr_db), point.speedup);
  }
  return fmt::format(
      "<h2>Speed against accuracy</h2><p>The large dot is this net, as measured. The others are "
      "estimates: calibrate again with a point's option to get the fastest net that reaches it.</p>"
      R"(<div id="choices">{}<div class="scroll"><table><thead><tr><th>Option</th><th>SQNR</th>)"
      "<th>Speed-up</th></tr></thead><tbody>{}</tbody></table></div></div>",
      PlotCurve(curve), rows);
}

std::string LayerSection(std::vector<LayerSummary> layers) {
  std::ranges::stable_sort(layers, std::greater(), &LayerSummary::noise_share);
  std::string rows;
  for (const LayerSummary& layer : layers) {
    const bool is_named = !layer.name.empty() && layer.name != layer.output;
    rows += fmt::format(R"(<tr class="{}{}">)",
                        layer.is_conv_or_fc || layer.noise_share > 0 ? "main " : "",
                        layer.int8            ? "int8"
                        : layer.is_conv_or_fc ? "float"
                                              : "");
    rows += NameCell(is_named ? layer.name : layer.output,
                     is_named ? fmt::format("{} → {}", layer.type, layer.output) : layer.type);
    rows += NumberCell(layer.op_index, fmt::to_string(layer.op_index));
    rows += NumberCell(layer.noise_share, fmt::format(R"(<meter value="{:.3f}"></meter> {:.1f}%)",
                                                      layer.noise_share, 100 * layer.noise_share));
    rows += NumberCell(layer.seconds,
                       layer.seconds > 0 ? fmt::format("{:.3f} ms", 1e3 * layer.seconds) : "");
    rows += fmt::format("<td>{}</td><td>{}</td></tr>\n",
                        layer.int8           ? "<b>int8</b>"
                        : layer.int8_weights ? "float, from int8 weights"
                                             : "float",
                        Escaped(layer.reason));
  }
  const html::Table table{"layers",
                          {"Layer", "Operator", "Share of noise", "Time", "Runs as", "Why"},
                          "Share of noise",
                          true,
                          {{"Conv, FC and whatever adds noise", "main"},
                           {"In int8", "int8"},
                           {"Conv and FC in float", "float"},
                           {"All operators", ""}}};
  return "<h2>Layers</h2><p>Each layer's estimated part in the outputs' noise, and in the time. "
         "<code>--float_layers=NAME</code> keeps a layer in float.</p>" +
         table.With(rows);
}

struct TensorRow {
  double sqnr = 0;
  std::string html;
};

TensorRow MakeRow(const TensorRecord& tensor, const QuantParams& params, bool has_bins,
                  bool is_int8) {
  const Histogram& histogram = tensor.histogram;
  // A bare range says nothing about the error, nor do values that are rounded already.
  const bool has_error = has_bins && !tensor.int8;
  const Distortion distortion = has_error ? MeasureDistortion(histogram, params) : Distortion();
  const double sqnr = distortion.sqnr_db();
  const auto measured = [&](std::string_view text) {
    return has_error ? Escaped(text) : "unknown";
  };
  const double error = std::sqrt(distortion.mean_squared_error);
  std::string html = is_int8 ? R"(<tr class="int8">)" : "<tr>";
  html += NameCell(Describe(tensor.key),
                   (tensor.is_input() ? "net input" : tensor.op_type) + (is_int8 ? " · int8" : ""));
  html += NumberCell(tensor.op_index, tensor.is_input() ? "" : fmt::to_string(tensor.op_index));
  html += fmt::format(R"(<td data-key="{}">{}</td>)", histogram.count(),
                      PlotHistogram(histogram, params));
  html += NumberCell(params.scale,
                     fmt::format("{:.4g} to {:.4g}<small>scale {:.4g}, zero point {}</small>",
                                 params.min(), params.max(), params.scale, params.zero_point));
  html += NumberCell(distortion.clipped_share, measured(Percent(distortion.clipped_share)));
  html += NumberCell(error, measured(fmt::format("{:.3g}", error)));
  html += NumberCell(sqnr, measured(Decibels(sqnr))) + "</tr>\n";
  return {std::isnan(sqnr) ? -HUGE_VAL : sqnr, std::move(html)};
}

std::string TensorSection(const Dump& dump, const ChooseOptions& choose,
                          std::map<TensorKey, QuantParams> deployed) {
  for (const TensorRecord& tensor : dump.tensors) {
    if (tensor.int8 && !tensor.int8->varies) deployed[tensor.key] = tensor.int8->params;
  }
  std::vector<TensorRow> rows(dump.tensors.size());
  ForEachHistogram(rows.size(), [&](size_t index) {
    const TensorRecord& tensor = dump.tensors[index];
    const bool is_int8 = deployed.contains(tensor.key);
    rows[index] = MakeRow(tensor, is_int8 ? deployed.at(tensor.key) : Choose(dump, tensor, choose),
                          !dump.ranges_only, is_int8);
  });
  std::ranges::stable_sort(rows, {}, &TensorRow::sqnr);
  std::string html;
  for (const TensorRow& row : rows) html += row.html;
  html::Table table{"tensors",
                    {"Tensor", "Operator", "Histogram", "Range", "Clipped", "RMS error", "SQNR"},
                    "SQNR"};
  if (!deployed.empty()) table.filters = {{"Held in int8", "int8"}, {"All tensors", ""}};
  return fmt::format(
             "<h2>Tensors</h2><p>Counts are on a log scale. The band is the range, and red bars "
             "are "
             "clipped. {} the {} method at {} bits.</p>",
             deployed.empty()
                 ? "Ranges follow"
                 : "Where the conversion gave channels narrower ranges of their own, the true "
                   "error is less than shown. Where a tensor is not int8, its range follows",
             NameOf(dump.ranges_only ? Method::kMinMax : choose.method), choose.grid.bits) +
         table.With(html);
}

}  // namespace

std::string FormatReport(const Dump& dump, const ChooseOptions& choose,
                         const ConversionSummary* conversion) {
  std::string body = fmt::format(
      "<h1>{}</h1><p>{} tensors{}</p>",
      dump.net_name.empty() ? "Calibration report" : Escaped(dump.net_name), dump.tensors.size(),
      dump.runs == 0 ? "" : fmt::format(", observed over {} runs", dump.runs));
  std::vector<std::string> warnings = dump.Warnings();
  if (conversion == nullptr)
    return html::Page(body + html::WarningList(warnings) + TensorSection(dump, choose, {}));
  warnings.insert(warnings.begin(), conversion->warnings.begin(), conversion->warnings.end());
  return html::Page(
      body + html::FigureCards(Figures(*conversion)) + OutputList(*conversion) +
      html::WarningList(warnings) + CurveSection(conversion->curve) +
      LayerSection(conversion->layers) +
      TensorSection(dump, choose, ByKey(conversion->tensors, &DeployedTensor::envelope)));
}

std::string FormatSummary(const ConversionSummary& conversion) {
  constexpr size_t kMostOutputs = 8;  // The report has them all.
  std::vector<Figure> figures = Figures(conversion);
  std::vector<OutputSummary> outputs = conversion.outputs;
  std::ranges::stable_sort(outputs, {}, &OutputSummary::sqnr_db);
  outputs.resize(outputs.size() < 2 ? 0 : std::min(outputs.size(), kMostOutputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    figures.insert(figures.begin() + 1 + i,
                   {"  of one output", Decibels(outputs[i].sqnr_db), outputs[i].name});
  }
  std::string text;
  for (const auto& [label, value, detail] : figures)
    text += fmt::format("{:<16} {:<9} {}\n", label, value, detail);
  for (const std::string& warning : conversion.warnings) text += "Warning: " + warning + '\n';
  return text;
}

}  // namespace quantscope
