#include "calibrate/report/html.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace quantscope::html {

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

std::string Percent(double share) {
  if (share == 0) return "0%";
  return share < 1e-5 ? "<0.001%"
                      : fmt::format("{:.{}f}%", 100 * share,
                                    share < 1e-3  ? 3
                                    : share < 0.1 ? 2
                                                  : 1);
}

std::string FigureCards(const std::vector<Figure>& figures) {
  std::string cards;
  for (const auto& [label, value, detail] : figures) {
    cards += fmt::format("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>", Escaped(label),
                         Escaped(value), Escaped(detail));
  }
  return fmt::format(R"(<dl id="figures">{}</dl>)", cards);
}

std::string WarningList(const std::vector<std::string>& warnings) {
  if (warnings.empty()) return "";
  std::string items;
  for (const std::string& warning : warnings) items += "<li>" + Escaped(warning) + "</li>";
  return fmt::format(
      R"(<details id="warnings" open><summary>Warnings: {}</summary><ul>{}</ul></details>)",
      warnings.size(), items);
}

std::string NumberCell(double key, std::string_view content) {
  return fmt::format(R"(<td class="number" data-key="{:.6g}">{}</td>)",
                     std::isnan(key) ? -1e300 : std::clamp(key, -1e300, 1e300), content);
}

std::string NameCell(std::string_view name, std::string_view detail) {
  return fmt::format(R"(<td class="name">{}<small>{}</small></td>)", Escaped(name),
                     Escaped(detail));
}

std::string Table::With(std::string_view rows) const {
  std::string options;
  for (const auto& [label, row_class] : filters) {
    options += fmt::format(R"(<option value="{}">{}</option>)", row_class, label);
  }
  std::string head;
  for (const std::string_view column : columns) {
    const std::string order =
        fmt::format(R"( aria-sort="{}")", descending ? "descending" : "ascending");
    head += fmt::format("<th{}><button>{}</button></th>", column == sorted_by ? order : "", column);
  }
  return fmt::format(
      R"(<section id="{0}"><div class="controls">)"
      R"(<input type="search" placeholder="Search" aria-label="Search the {0}">)"
      R"(<select aria-label="Filter the {0}"{1}>{2}</select><output></output></div>)"
      R"(<div class="scroll"><table><thead><tr>{3}</tr></thead><tbody>{4}</tbody></table></div></section>)",
      id, filters.size() > 1 ? "" : " hidden", options, head, rows);
}

std::string Page(std::string_view body) {
  constexpr std::string_view kPage =
#include "page.inc"
      ;
  constexpr std::string_view kMarker = "<!-- body -->";
  return std::string(kPage).replace(kPage.find(kMarker), kMarker.size(), body);
}

}  // namespace quantscope::html
