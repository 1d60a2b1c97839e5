#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>
#include <utility>

#include "quant/json_fields.h"
#include "quant/json_format.h"
#include "quant/limits.h"
#include "quant/shared_loop.h"

namespace quantscope {
namespace {

using json::Field;
using json::Has;
using json::IntegerField;
using json::NameField;

Bins::Side ReadSide(json::element histogram, std::string_view sign) {
  if (!Has(histogram, sign)) return {};
  const auto object = Field<json::element>(histogram, sign);
  Bins::Side side{{IntegerField<uint32_t>(object, "low"), IntegerField<uint32_t>(object, "high")},
                  {}};
  side.counts.resize(binning::kBinsPerSign);
  size_t size = 0;
  for (const json::element entry : Field<json::array>(object, "counts")) {
    int64_t number = 0;
    const bool is_small = entry.get(number) == simdjson::SUCCESS;
    uint64_t count = std::max<int64_t>(number, 0);
    if (!is_small && entry.get(count) != simdjson::SUCCESS) Fail("a count is no whole number");
    const uint64_t bins = number < 0 ? 0 - static_cast<uint64_t>(number) : 1;
    if (bins > binning::kBinsPerSign - size) {
      Fail("a histogram has more than {} bins of one sign", binning::kBinsPerSign);
    }
    side.counts[std::exchange(size, size + bins)] = count;
  }
  side.counts.resize(size);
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
  if (Has(object, "int8")) {
    tensor.int8 = object["int8"].is_string() ? Int8Form{.varies = true}
                                             : Int8Form{json::ParamsField(object, "int8")};
  }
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

void AddRuns(json::element entry, RunSet& set) {
  const RunSet more = Has(entry, "data")
                          ? RunSet({IdField(entry, "data"), IntegerField<uint32_t>(entry, "of", 1)},
                                   SpansField(entry, "shards"))
                          : RunSet({IdField(entry, "observation"), 0}, SpansField(entry, "runs"));
  if (const std::string twice = set.Overlap(more); !twice.empty()) {
    Fail("\"holds\" repeats {}", twice);
  }
  set.Add(more);
}

// Returns the version.
int64_t ReadHeader(json::element root, Dump& dump) {
  if (!Has(root, "format") || NameField(root, "format") != kJsonFormatName) {
    Fail("not a quantscope dump");
  }
  const auto version = Field<int64_t>(root, "version");
  if (version < 1 || version > kJsonFormatVersion) {
    Fail("format version {}, but this release reads 1 to {}", version, kJsonFormatVersion);
  }
  dump.net_name = NameField(root, "net");
  dump.fingerprint = NameField(root, "fingerprint");
  dump.runs = Field<uint64_t>(root, "runs");
  dump.ranges_only = Field<bool>(root, "ranges_only");
  return version;
}

// A parsed document takes ten times the memory of its text. So the objects that lie directly within
// the outermost one are cut out, to be parsed one at a time, and their numbers take their places.
class Outline {
 public:
  struct Piece {
    std::string_view text;
    int line;
  };

  explicit Outline(const std::string& text) {
    size_t copied = 0;
    size_t counted = 0;
    size_t start = 0;
    int line = 1;
    int depth = 0;
    for (size_t at = 0; (at += std::strcspn(&text[at], R"({}")")) < text.size(); ++at) {
      if (text[at] == '"') {
        at = EndOfString(text, at);
      } else if (text[at] == '{' && ++depth == 2) {
        start = at;
      } else if (text[at] == '}' && depth-- == 2) {
        line += std::count(&text[std::exchange(counted, start)], &text[start], '\n');
        text_.append(text, copied, start - copied);
        text_ += fmt::format(R"({{"piece":{}}})", pieces_.size());
        copied = at + 1;
        pieces_.push_back({{&text[start], &text[copied]}, line});
      }
    }
    text_.append(text, copied);
  }

  const std::string& text() const { return text_; }

  std::vector<Piece> PiecesIn(json::element root, std::string_view key) const {
    std::vector<Piece> pieces;
    for (const json::element place : Field<json::array>(root, key)) {
      if (!place.is_object()) Fail("\"{}\" holds something other than objects", key);
      pieces.push_back(pieces_.at(Field<uint64_t>(place, "piece")));
    }
    return pieces;
  }

 private:
  static size_t EndOfString(std::string_view text, size_t at) {
    for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
    return std::min(at, text.size() - 1);
  }

  std::string text_;
  std::vector<Piece> pieces_;
};

class DumpReader {
 public:
  DumpReader(const std::string& text, const std::string& source)
      : text_(text), outline_(text), dump_{.source = source} {}

  Dump Read() && {
    std::vector<Outline::Piece> holds;
    std::vector<Outline::Piece> tensors;
    Parse({outline_.text(), 1}, [&](json::element root) {
      if (ReadHeader(root, dump_) >= 2) holds = outline_.PiecesIn(root, "holds");
      tensors = outline_.PiecesIn(root, "tensors");
    });
    for (const Outline::Piece& piece : holds) {
      Parse(piece, [&](json::element entry) { AddRuns(entry, dump_.run_set); });
    }
    dump_.tensors.resize(tensors.size());
    ForEachHistogram(tensors.size(), [&](size_t index) {
      dump_.tensors[index].line = tensors[index].line;
      Parse(tensors[index],
            [&](json::element object) { ReadTensor(object, dump_.tensors[index]); });
    });
    std::set<TensorKey> keys;
    for (const TensorRecord& tensor : dump_.tensors) {
      if (keys.insert(tensor.key).second) continue;
      Fail("{}:{}: {} appears twice", dump_.source, tensor.line, Describe(tensor.key));
    }
    return std::move(dump_);
  }

 private:
  template <typename Use>
  void Parse(Outline::Piece piece, Use use) const {
    simdjson::dom::parser parser;
    json::element root;
    if (parser.parse(piece.text.data(), piece.text.size()).get(root) != simdjson::SUCCESS) {
      json::FailOnSyntax(text_, dump_.source);
    }
    try {
      use(root);
    } catch (const Error& error) {
      Fail("{}:{}: {}", dump_.source, piece.line, error.what());
    }
  }

  const std::string& text_;
  const Outline outline_;
  Dump dump_;
};

}  // namespace

Dump ParseJson(const std::string& text, const std::string& source) {
  return DumpReader(text, source).Read();
}

Histogram ParseHistogram(const std::string& text) {
  simdjson::dom::parser parser;
  json::element root;
  if (parser.parse(text).get(root) != simdjson::SUCCESS)
    json::FailOnSyntax(text, "saved histogram");
  return ReadHistogram(root);
}

}  // namespace quantscope
