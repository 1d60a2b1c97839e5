#include "quant/dump_file.h"

#include <strings.h>

#include "quant/fail.h"
#include "quant/file.h"
#include "quant/json_format.h"
#include "quant/limits.h"
#include "quant/log.h"
#include "quant/shared_loop.h"
#include "quant/warnings.h"

namespace quantscope {

bool IsJsonName(const std::filesystem::path& path) {
  return strcasecmp(path.extension().c_str(), ".json") == 0;
}

Dump ParseDump(std::string bytes, const std::string& source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  const size_t first = bytes.find_first_not_of(" \t\r\n");
  if (bytes.starts_with("\x1F\x8B")) Fail("{} is compressed with gzip; unpack it first", source);
  if (first != std::string::npos && bytes[first] == '{') return ParseJson(bytes, source);
  return ParseText(bytes, source);
}

Dump ReadDump(const std::filesystem::path& path) {
  return ParseDump(ReadFile(path, limits::kMaxDumpBytes), path.string());
}

void WriteDump(const Dump& dump, const std::filesystem::path& path, const TextOptions& text) {
  WriteFile(path, IsJsonName(path) ? FormatJson(dump) : FormatText(dump, text));
}

Dump MergeDumps(std::span<const std::filesystem::path> paths) {
  if (paths.empty()) Fail("there are no dumps to merge");
  Dump sum;
  std::vector<Dump> added;  // Without their tensors; only to say which of them a file overlaps.
  std::vector<std::string> unchecked;
  for (const auto& path : paths) {
    Dump dump = ReadDump(path);
    if (!sum.run_set.Overlap(dump.run_set).empty()) {
      for (const Dump& earlier : added) CheckDisjoint(earlier, dump);
    }
    if (paths.size() > 1 && !dump.ranges_only && dump.run_set.empty() && dump.HasValues()) {
      unchecked.push_back(dump.source);
    }
    added.push_back({.source = dump.source, .run_set = dump.run_set});
    if (added.size() == 1) {
      sum = std::move(dump);
    } else {
      sum.Merge(dump);
    }
  }
  if (!unchecked.empty()) {
    LogWarning("an overlap cannot be ruled out for dumps that do not say which runs they hold: " +
               ListNames(unchecked));
  }
  return sum;
}

QuantParams Choose(const Dump& dump, const TensorRecord& tensor, ChooseOptions options) {
  if (dump.ranges_only) options.method = Method::kMinMax;
  return Choose(tensor.histogram, options);
}

std::vector<QuantParams> ChooseAll(const Dump& dump, const ChooseOptions& options) {
  std::vector<QuantParams> params(dump.tensors.size());
  ForEachHistogram(params.size(),
                   [&](size_t i) { params[i] = Choose(dump, dump.tensors[i], options); });
  return params;
}

}  // namespace quantscope
