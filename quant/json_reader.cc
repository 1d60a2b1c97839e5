#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>
#include <utility>

#include "quant/fail.h"
#include "quant/json_format.h"
#include "quant/limits.h"

namespace quantscope {
namespace {

namespace json = simdjson::dom;

template <typename T>
T Field(json::element object, std::string_view key) {
  json::element element;
  if (object[key].get(element) != simdjson::SUCCESS) Fail("\"{}\" is missing", key);
  if constexpr (std::same_as<T, json::element>) {
    return element;
  } else {
    T value{};
    if (element.get(value) != simdjson::SUCCESS) Fail("\"{}\" has the wrong type", key);
    return value;
  }
}

bool Has(json::element object, std::string_view key) {
  return object[key].error() == simdjson::SUCCESS;
}

template <std::integral Integer>
Integer IntegerField(json::element object, std::string_view key, int64_t least = 0) {
  const auto value = Field<int64_t>(object, key);
  if (value < least || !std::in_range<Integer>(value)) Fail("\"{}\" cannot be {}", key, value);
  return static_cast<Integer>(value);
}

std::string NameField(json::element object, std::string_view key) {
  if (!object[key].is_array()) return std::string(Field<std::string_view>(object, key));
  std::string name;
  for (const json::element element : Field<json::array>(object, key)) {
    uint64_t byte = 0;
    if (element.get(byte) != simdjson::SUCCESS || byte > 255) Fail("\"{}\" is no name", key);
    name += static_cast<char>(byte);
  }
  return name;
}

Bins::Side ReadSide(json::element histogram, std::string_view sign) {
  if (!Has(histogram, sign)) return {};
  const auto object = Field<json::element>(histogram, sign);
  Bins::Side side{{IntegerField<uint32_t>(object, "low"), IntegerField<uint32_t>(object, "high")},
                  {}};
  side.counts.reserve(binning::kBinsPerSign);
  for (const json::element entry : Field<json::array>(object, "counts")) {
    uint64_t count = 0;
    int64_t empty_run = 0;
    const bool is_count = entry.get(count) == simdjson::SUCCESS;
    if (!is_count && entry.get(empty_run) != simdjson::SUCCESS) Fail("a count is no whole number");
    const uint64_t bins = is_count ? 1 : 0 - static_cast<uint64_t>(empty_run);
    if (bins > binning::kBinsPerSign - side.counts.size()) {
      Fail("a histogram has more than {} bins of one sign", binning::kBinsPerSign);
    }
    is_count ? side.counts.push_back(count) : side.counts.resize(side.counts.size() + bins);
  }
  return side;
}

Histogram ReadHistogram(json::element object) {
  const auto count = Field<uint64_t>(object, "count");
  Histogram::State state{.zeros = Field<uint64_t>(object, "zeros"),
                         .nans = Field<uint64_t>(object, "nan"),
                         .infinities = Field<uint64_t>(object, "inf"),
                         .sides = {ReadSide(object, "positive"), ReadSide(object, "negative")}};
  if (count != 0) {
    state.min = Field<double>(object, "min");
    state.max = Field<double>(object, "max");
  }
  Histogram histogram(state);
  if (histogram.count() != count) {
    Fail("a histogram's bins add up to {}, not to its count of {}", histogram.count(), count);
  }
  return histogram;
}

void ReadTensor(json::element object, TensorRecord& tensor) {
  tensor.key = {NameField(object, "blob"), IntegerField<int>(object, "write")};
  tensor.op_index = IntegerField<int>(object, "op_index", tensor.is_input() ? -1 : 0);
  tensor.op_type = NameField(object, "op_type");
  tensor.output_index = IntegerField<int>(object, "output_index");
  tensor.integral = Has(object, "integral") && Field<bool>(object, "integral");
  tensor.histogram = ReadHistogram(Field<json::element>(object, "histogram"));
  if (!Has(object, "channels")) return;
  const auto channels = Field<json::array>(object, "channels");
  if (channels.size() > limits::kMaxChannels) Fail("more than {} channels", limits::kMaxChannels);
  for (const json::element channel : channels) tensor.channels.push_back(ReadHistogram(channel));
}

uint64_t IdField(json::element object, std::string_view key) {
  const auto digits = Field<std::string_view>(object, key);
  uint64_t id = 0;
  if (digits.size() != 16 ||
      std::from_chars(digits.begin(), digits.end(), id, 16).ptr != digits.end()) {
    Fail("\"{}\" is not 16 hex digits", key);
  }
  return id;
}

RunSet::Spans SpansField(json::element object, std::string_view key) {
  RunSet::Spans spans;
  for (const json::element pair : Field<json::array>(object, key)) {
    RunSet::Span& span = spans.emplace_back();
    if (pair.at(0).get(span.begin) != simdjson::SUCCESS ||
        pair.at(1).get(span.end) != simdjson::SUCCESS || pair.at(2).error() == simdjson::SUCCESS) {
      Fail("\"{}\" holds something other than pairs of whole numbers", key);
    }
  }
  return spans;
}

RunSet ReadRunSet(json::array entries) {
  RunSet set;
  for (const json::element entry : entries) {
    const RunSet more =
        Has(entry, "data")
            ? RunSet({IdField(entry, "data"), IntegerField<uint32_t>(entry, "of", 1)},
                     SpansField(entry, "shards"))
            : RunSet({IdField(entry, "observation"), 0}, SpansField(entry, "runs"));
    if (const std::string twice = set.Overlap(more); !twice.empty()) {
      Fail("\"holds\" repeats {}", twice);
    }
    set.Add(more);
  }
  return set;
}

void ReadHeader(json::element root, Dump& dump) {
  if (!Has(root, "format") || NameField(root, "format") != kJsonFormatName) {
    Fail("not a quantscope dump");
  }
  const auto version = Field<int64_t>(root, "version");
  if (version < 1 || version > kJsonFormatVersion) {
    Fail("format version {}, but this release reads 1 to {}", version, kJsonFormatVersion);
  }
  if (version >= 2) dump.run_set = ReadRunSet(Field<json::array>(root, "holds"));
  dump.net_name = NameField(root, "net");
  dump.fingerprint = NameField(root, "fingerprint");
  dump.runs = Field<uint64_t>(root, "runs");
  dump.ranges_only = Field<bool>(root, "ranges_only");
}

int LineAt(std::string_view text, size_t offset) {
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, offset), '\n'));
}

// simdjson is fast because it keeps no positions, so a slower parser finds the fault.
[[noreturn]] void FailOnSyntax(std::string_view text, const std::string& source) {
  size_t offset = text.size();
  try {
    std::ignore = nlohmann::json::parse(text, [](auto&&... /*value*/) { return false; });
  } catch (const nlohmann::json::parse_error& error) {
    offset = error.byte - 1;
  } catch (const nlohmann::json::exception&) {
    offset = 0;
  }
  Fail("{}:{}: the JSON is {}", source, LineAt(text, offset),
       offset >= text.size() ? "cut off" : "damaged, or more text follows it");
}

// Follows the tensors through the text by their "blob" keys.
class TensorLines {
 public:
  explicit TensorLines(std::string_view text) : rest_(text) {}

  int Next() {
    constexpr std::string_view kKey = R"("blob":)";
    const size_t found = rest_.find(kKey);
    if (found == std::string_view::npos) return line_;
    line_ += LineAt(rest_, found) - 1;
    rest_.remove_prefix(found + kKey.size());
    return line_;
  }

 private:
  std::string_view rest_;
  int line_ = 1;
};

}  // namespace

Dump ParseJson(const std::string& text, const std::string& source) {
  json::parser parser;
  json::element root;
  if (parser.parse(text).get(root) != simdjson::SUCCESS) FailOnSyntax(text, source);

  Dump dump{.source = source};
  TensorLines lines(text);
  int line = 1;
  try {
    ReadHeader(root, dump);
    std::set<TensorKey> keys;
    for (const json::element element : Field<json::array>(root, "tensors")) {
      TensorRecord& tensor = dump.tensors.emplace_back();
      tensor.line = line = lines.Next();
      ReadTensor(element, tensor);
      if (!keys.insert(tensor.key).second) Fail("{} appears twice", Describe(tensor.key));
    }
  } catch (const Error& error) {
    Fail("{}:{}: {}", source, line, error.what());
  }
  return dump;
}

Histogram ParseHistogram(const std::string& text) {
  json::parser parser;
  json::element root;
  if (parser.parse(text).get(root) != simdjson::SUCCESS) FailOnSyntax(text, "saved histogram");
  return ReadHistogram(root);
}

}  // namespace quantscope
