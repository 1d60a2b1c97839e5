// Properties that hold for any bytes at all: a parser throws Error, or gives something usable.
#pragma once

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>

#include "calibrate/samples/npy.h"
#include "quant/dump_file.h"
#include "quant/error.h"
#include "quant/json_format.h"

namespace quantscope::fuzz {

inline void Require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

// Returns whether the bytes were accepted.
inline bool CheckDump(const std::string& bytes) {
  Dump dump;
  try {
    dump = ParseDump(bytes, "fuzz");
  } catch (const Error&) {
    return false;
  }
  const std::string json = FormatJson(dump);
  Require(FormatJson(ParseDump(json, "json")) == json, "JSON round-trips");
  for (const QuantParams& params : ChooseAll(dump, {static_cast<Method>(bytes.size() % 5), {4}})) {
    Require(params.scale > 0 && std::isfinite(params.scale) && std::isfinite(1 / params.scale) &&
                params.zero_point >= 0 && params.zero_point <= params.max_level(),
            "parameters are usable");
  }
  const std::string text = FormatText(dump, {5});
  if (bytes.find('{') == std::string::npos) {
    Require(ParseDump(text, "text").tensors.size() == dump.tensors.size(), "text round-trips");
  }
  return true;
}

inline bool CheckArray(const std::string& bytes) {
  std::string_view rest = bytes;
  const auto stream = [&](char* destination, size_t size) {
    const size_t got = rest.copy(destination, size);
    rest.remove_prefix(got);
    return got;
  };
  try {
    NpyReader reader(stream, bytes.size(), "fuzz");
    Require(reader.rows() * reader.row_bytes() <= bytes.size(), "no more is claimed than is there");
    std::string rows(reader.rows() * reader.row_bytes(), '\0');
    if (reader.rows() > 0) reader.Read(reader.rows(), rows.data());
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace quantscope::fuzz
