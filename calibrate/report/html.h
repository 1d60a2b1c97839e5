// What the report and the drift page are made of. Each is one file that works offline.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace quantscope::html {

std::string Escaped(std::string_view text);

// These two are plain text.
std::string Decibels(double sqnr);
std::string Percent(double share);

// A headline number. Its parts are plain text.
struct Figure {
  std::string label;
  std::string value;
  std::string detail;
};

std::string FigureCards(const std::vector<Figure>& figures);
std::string WarningList(const std::vector<std::string>& warnings);

// `key` is what the column sorts by.
std::string NumberCell(double key, std::string_view content);
std::string NameCell(std::string_view name, std::string_view detail);

struct Filter {
  std::string_view label;
  std::string_view row_class;  // Empty for all rows.
};

// A table that can be sorted, searched and filtered. It starts with the first filter.
struct Table {
  std::string_view id;
  std::vector<std::string_view> columns;
  std::string_view sorted_by;
  bool descending = false;
  std::vector<Filter> filters;

  std::string With(std::string_view rows) const;
};

std::string Page(std::string_view body);

}  // namespace quantscope::html
