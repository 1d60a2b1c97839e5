#include "quant/json_fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <nlohmann/json.hpp>
#include <tuple>

namespace quantscope::json {

std::string FormatName(const std::string& name) {
  try {
    return nlohmann::json(name).dump();
  } catch (const nlohmann::json::type_error&) {
    return fmt::format("{}", std::vector<uint8_t>(name.begin(), name.end()));
  }
}

std::string NameField(element object, std::string_view key) {
  if (!object[key].is_array()) return std::string(Field<std::string_view>(object, key));
  std::string name;
  for (const element entry : Field<array>(object, key)) {
    uint64_t byte = 0;
    if (entry.get(byte) != simdjson::SUCCESS || byte > 255) Fail("\"{}\" is no name", key);
    name += static_cast<char>(byte);
  }
  return name;
}

std::string FormatParams(const QuantParams& params) {
  return fmt::format(R"({{"scale":{},"zero_point":{}}})", double{params.scale}, params.zero_point);
}

QuantParams ParamsField(element object, std::string_view key) {
  const auto params = Field<element>(object, key);
  const auto scale = Field<double>(params, "scale");
  if (!(scale >= FLT_TRUE_MIN && scale <= FLT_MAX)) Fail("\"scale\" cannot be {}", scale);
  return {static_cast<float>(scale), IntegerField<uint8_t>(params, "zero_point")};
}

// simdjson is fast because it keeps no positions, so a slower parser finds the fault.
void FailOnSyntax(std::string_view text, const std::string& source) {
  size_t offset = text.size();
  try {
    std::ignore = nlohmann::json::parse(text, [](auto&&... /*value*/) { return false; });
  } catch (const nlohmann::json::parse_error& error) {
    offset = error.byte - 1;
  } catch (const nlohmann::json::exception&) {
    offset = 0;
  }
  Fail("{}:{}: the JSON is {}", source, 1 + std::ranges::count(text.substr(0, offset), '\n'),
       offset >= text.size() ? "cut off" : "damaged, or more text follows it");
}

}  // namespace quantscope::json
