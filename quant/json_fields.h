// The fields that our JSON files have in common. Readers throw Error, naming the key.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>
#include <utility>

#include "quant/fail.h"
#include "quant/params.h"

namespace quantscope::json {

using simdjson::dom::array;
using simdjson::dom::element;

template <typename T>
T Field(element object, std::string_view key) {
  element found;
  if (object[key].get(found) != simdjson::SUCCESS) Fail("\"{}\" is missing", key);
  if constexpr (std::same_as<T, element>) {
    return found;
  } else {
    T value{};
    if (found.get(value) != simdjson::SUCCESS) Fail("\"{}\" has the wrong type", key);
    return value;
  }
}

inline bool Has(element object, std::string_view key) {
  return object[key].error() == simdjson::SUCCESS;
}

template <std::integral Integer>
Integer IntegerField(element object, std::string_view key, int64_t least = 0) {
  const auto value = Field<int64_t>(object, key);
  if (value < least || !std::in_range<Integer>(value)) Fail("\"{}\" cannot be {}", key, value);
  return static_cast<Integer>(value);
}

// JSON strings are Unicode, and names need not be: any other name is a list of its bytes.
std::string FormatName(const std::string& name);
std::string NameField(element object, std::string_view key);

// An object with a scale and a zero point, for 8 bits.
std::string FormatParams(const QuantParams& params);
QuantParams ParamsField(element object, std::string_view key);

// Says where in `text`, which could not be parsed, the fault lies.
[[noreturn]] void FailOnSyntax(std::string_view text, const std::string& source);

}  // namespace quantscope::json
