#include <fmt/compile.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "quant/json_fields.h"
#include "quant/json_format.h"

namespace quantscope {
namespace {

// A negative entry stands for that many empty bins.
void AppendCounts(const std::vector<uint64_t>& counts, std::string& text) {
  constexpr size_t kMaxEntryBytes = 21;
  char buffer[4096];
  char* end = buffer;
  int empty_run = 0;
  for (const uint64_t count : counts) {
    if (count == 0) {
      ++empty_run;
      continue;
    }
    if (empty_run != 0) end = fmt::format_to(end, FMT_COMPILE("{},"), -std::exchange(empty_run, 0));
    end = fmt::format_to(end, FMT_COMPILE("{},"), count);
    if (end + (2 * kMaxEntryBytes) > std::end(buffer))
      text.append(buffer, std::exchange(end, buffer));
  }
  text.append(buffer, end);
  text.pop_back();
}

void AppendHistogram(const Histogram& histogram, std::string& text) {
  const Histogram::State state = histogram.state();
  const auto out = std::back_inserter(text);
  fmt::format_to(out, R"({{"count":{},"zeros":{},"nan":{},"inf":{})", histogram.count(),
                 state.zeros, state.nans, state.infinities);
  if (histogram.count() != 0) fmt::format_to(out, R"(,"min":{},"max":{})", state.min, state.max);
  for (const Sign sign : kSigns) {
    const Bins::Side& side = state.sides[sign];
    if (side.counts.empty()) continue;
    fmt::format_to(out, R"(,"{}":{{"low":{},"high":{},"counts":[)",
                   sign == kPositive ? "positive" : "negative", side.extent.low, side.extent.high);
    AppendCounts(side.counts, text);
    text += "]}";
  }
  text += '}';
}

std::string FormatType(const TensorRecord& tensor) {
  std::string fields = tensor.integral ? R"("integral":true,)" : "";
  if (!tensor.int8) return fields;
  return fields + fmt::format(R"("int8":{},)", tensor.int8->varies
                                                   ? R"("varies")"
                                                   : json::FormatParams(tensor.int8->params));
}

std::string FormatRunSet(const RunSet& set) {
  std::vector<std::string> entries;
  for (const auto& [source, spans] : set.sources()) {
    std::vector<std::string> pairs;
    for (const auto [begin, end] : spans) pairs.push_back(fmt::format("[{},{}]", begin, end));
    entries.push_back(source.shards == 0
                          ? fmt::format(R"({{"observation":"{:016x}","runs":[{}]}})", source.id,
                                        fmt::join(pairs, ","))
                          : fmt::format(R"({{"data":"{:016x}","of":{},"shards":[{}]}})", source.id,
                                        source.shards, fmt::join(pairs, ",")));
  }
  return fmt::format("[{}]", fmt::join(entries, ","));
}

}  // namespace

std::string FormatHistogram(const Histogram& histogram) {
  std::string text;
  AppendHistogram(histogram, text);
  return text;
}

std::string FormatJson(const Dump& dump) {
  std::string text = fmt::format(
      R"({{"format":"{}","version":{},"net":{},"fingerprint":{},"runs":{},"ranges_only":{},)"
      R"("holds":{},"tensors":[)",
      kJsonFormatName, kJsonFormatVersion, json::FormatName(dump.net_name),
      json::FormatName(dump.fingerprint), dump.runs, dump.ranges_only, FormatRunSet(dump.run_set));
  for (const TensorRecord& tensor : dump.tensors) {
    text += fmt::format(
        R"({}{{"blob":{},"write":{},"op_index":{},"op_type":{},"output_index":{},{}"histogram":)",
        &tensor == dump.tensors.data() ? "\n" : ",\n", json::FormatName(tensor.key.blob),
        tensor.key.write, tensor.op_index, json::FormatName(tensor.op_type), tensor.output_index,
        FormatType(tensor));
    AppendHistogram(tensor.histogram, text);
    for (const Histogram& channel : tensor.channels) {
      text += &channel == tensor.channels.data() ? R"(,"channels":[)" : ",";
      AppendHistogram(channel, text);
    }
    text += tensor.channels.empty() ? "}" : "]}";
  }
  text += "\n]}\n";
  return text;
}

}  // namespace quantscope
