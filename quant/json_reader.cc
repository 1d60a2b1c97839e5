#include <simdjson.h>

#include <algorithm>
#include <set>
#include <utility>

#include "quant/fail.h"
#include "quant/json_format.h"
#include "quant/limits.h"

namespace quantscope {
namespace {

namespace json = simdjson::ondemand;

template <std::integral Integer>
Integer ReadInteger(json::object& object, std::string_view key, int64_t least = 0) {
  const int64_t value = object[key];
  if (value < least || !std::in_range<Integer>(value)) Fail("\"{}\" cannot be {}", key, value);
  return static_cast<Integer>(value);
}

std::string ReadName(json::value value) {
  if (value.type() != json::json_type::array) return std::string(std::string_view(value));
  std::string name;
  for (const uint64_t byte : value.get_array()) name += static_cast<char>(byte);
  return name;
}

// Calls `read` with the field's value, if the object has it.
template <typename Read>
void IfPresent(json::object& object, std::string_view key, Read read) {
  auto field = object[key];
  if (field.error() != simdjson::NO_SUCH_FIELD) read(field.value());
}

void ReadSide(json::object object, Bins::Side& side) {
  side.extent.low = ReadInteger<uint32_t>(object, "low");
  side.extent.high = ReadInteger<uint32_t>(object, "high");
  side.counts.reserve(binning::kBinsPerSign);
  for (json::value entry : object["counts"].get_array()) {
    const bool empty_run = entry.is_negative();
    const uint64_t bins = empty_run ? 0 - static_cast<uint64_t>(int64_t{entry}) : 1;
    if (bins > binning::kBinsPerSign - side.counts.size()) {
      Fail("a histogram has more than {} bins of one sign", binning::kBinsPerSign);
    }
    if (empty_run) {
      side.counts.resize(side.counts.size() + bins);
    } else {
      side.counts.push_back(uint64_t{entry});
    }
  }
}

Histogram ReadHistogram(json::object object) {
  Histogram::State state;
  const uint64_t count = object["count"];
  state.zeros = object["zeros"];
  state.nans = object["nan"];
  state.infinities = object["inf"];
  if (count != 0) {
    state.min = object["min"];
    state.max = object["max"];
  }
  IfPresent(object, "positive", [&](json::value v) { ReadSide(v, state.sides[kPositive]); });
  IfPresent(object, "negative", [&](json::value v) { ReadSide(v, state.sides[kNegative]); });
  Histogram histogram(state);
  if (histogram.count() != count) {
    Fail("a histogram's bins add up to {}, not to its count of {}", histogram.count(), count);
  }
  return histogram;
}

void ReadTensor(json::object object, TensorRecord& tensor) {
  tensor.key.blob = ReadName(object["blob"]);
  tensor.key.write = ReadInteger<int>(object, "write");
  tensor.op_index = ReadInteger<int>(object, "op_index", tensor.is_input() ? -1 : 0);
  tensor.op_type = ReadName(object["op_type"]);
  tensor.output_index = ReadInteger<int>(object, "output_index");
  tensor.histogram = ReadHistogram(object["histogram"]);
  IfPresent(object, "channels", [&](json::value channels) {
    for (json::object channel : channels.get_array()) {
      if (tensor.channels.size() == limits::kMaxChannels) {
        Fail("more than {} channels", limits::kMaxChannels);
      }
      tensor.channels.push_back(ReadHistogram(channel));
    }
  });
}

void ReadHeader(json::object& root, Dump& dump) {
  std::string_view format;
  if (root["format"].get(format) != simdjson::SUCCESS || format != kJsonFormatName) {
    Fail("not a quantscope dump");
  }
  if (const int64_t version = root["version"]; version != kJsonFormatVersion) {
    Fail("format version {}, but this release reads version {}", version, kJsonFormatVersion);
  }
  dump.net_name = ReadName(root["net"]);
  dump.fingerprint = ReadName(root["fingerprint"]);
  dump.runs = root["runs"];
  dump.ranges_only = root["ranges_only"];
}

simdjson::padded_string_view Padded(std::string& text) {
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  return simdjson::padded_string_view(text.data(), text.size(), text.capacity());
}

}  // namespace

Dump ParseJson(std::string text, const std::string& source) {
  const simdjson::padded_string_view padded = Padded(text);
  const char* counted = text.data();
  int line = 1;
  const auto advance_to = [&](const char* position) {
    line += static_cast<int>(std::count(std::exchange(counted, position), position, '\n'));
  };

  Dump dump{.source = source};
  json::parser parser;
  try {
    json::document document;
    json::object root;
    // A file that was cut off fails here, or further on if the cut follows a closing brace.
    if (parser.iterate(padded).get(document) != simdjson::SUCCESS ||
        document.get(root) != simdjson::SUCCESS) {
      advance_to(text.data() + text.find_last_not_of(" \r\n") + 1);
      Fail("the JSON is cut off or damaged");
    }
    ReadHeader(root, dump);
    std::set<TensorKey> keys;
    for (json::value value : root["tensors"].get_array()) {
      advance_to(value.raw_json_token().data());
      TensorRecord& tensor = dump.tensors.emplace_back();
      tensor.line = line;
      ReadTensor(value, tensor);
      if (!keys.insert(tensor.key).second) Fail("{} appears twice", Describe(tensor.key));
    }
    document.rewind();
    if (const std::string_view whole = document.raw_json();
        text.find_first_not_of(" \t\r\n", whole.data() + whole.size() - text.data()) !=
        std::string::npos) {
      Fail("more text follows the dump; use `quantscope merge` to join dumps");
    }
  } catch (const simdjson::simdjson_error& error) {
    Fail("{}:{}: the JSON is cut off or damaged ({})", source, line, error.what());
  } catch (const Error& error) {
    Fail("{}:{}: {}", source, line, error.what());
  }
  return dump;
}

Histogram ParseHistogram(std::string text) {
  try {
    json::parser parser;
    json::document document = parser.iterate(Padded(text));
    return ReadHistogram(document.get_object());
  } catch (const simdjson::simdjson_error& error) {
    Fail("a saved histogram is damaged ({})", error.what());
  }
}

}  // namespace quantscope
