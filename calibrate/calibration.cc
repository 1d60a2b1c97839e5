#include "calibrate/calibration.h"

#include <list>

#include "calibrate/gatherer.h"
#include "calibrate/report.h"
#include "calibrate/sample_reservoir.h"
#include "observers/net_layout.h"
#include "observers/range_matching.h"
#include "quant/dump_file.h"
#include "quant/fail.h"
#include "quant/file.h"
#include "quant/json_format.h"
#include "quant/log.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

void PrepareFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) Fail("cannot create {}: {}", folder.string(), error.message());
  CheckWritable(folder / "histograms.json");
}

// Replaces all of the files or, if one cannot be written, none.
void WriteTogether(const fs::path& folder,
                   std::initializer_list<std::pair<std::string, std::string>> files) {
  std::list<StagedFile> staged;
  for (const auto& [name, bytes] : files) staged.emplace_back(folder / name, bytes);
  for (StagedFile& file : staged) file.Commit();
}

Dump ReadDumpOf(const caffe2::NetDef& net, const fs::path& path) {
  Dump dump = ReadDump(path);
  if (dump.fingerprint.empty()) {
    MatchRanges(net, dump);
  } else if (dump.fingerprint != Fingerprint(net)) {
    Fail("{}: a dump of another net than '{}'", path.string(), net.name());
  }
  if (const std::string missing = dump.MissingShards(); !missing.empty()) LogWarning(missing);
  return dump;
}

uint64_t ContentHash(const Batch& batch) {
  std::string hashes;
  for (const auto& [name, tensor] : batch) {
    const std::string_view bytes(static_cast<const char*>(tensor.raw_data()), tensor.nbytes());
    hashes += fmt::format("{:x} ", std::hash<std::string_view>()(bytes));
  }
  return std::hash<std::string>()(hashes);
}

void Gather(const Model& model, const BatchSource& batches, const CalibrationOptions& options,
            Calibration& result, SampleReservoir& reservoir) {
  const bool observes = options.histograms.empty();
  if (!observes) result.histograms = ReadDumpOf(model.predict_net, options.histograms);
  std::optional<Gatherer> gatherer;
  const Shard shard = options.shard.value_or(Shard());
  uint64_t data_hash = 0;  // A sum, so that the order of the batches changes no byte.
  int64_t index = 0;
  while (std::optional<Batch> batch = batches()) {
    if (observes && !gatherer) gatherer.emplace(model, *batch);
    if (observes) data_hash += ContentHash(*batch);
    if (!shard.Holds(index++)) continue;
    if (observes) gatherer->Add(*batch);
    result.samples += SampleCount(*batch);
    if (options.int8 && !options.shard) reservoir.Offer(std::move(*batch));
  }
  if (index == 0) Fail("there are no samples to calibrate on");
  if (!observes) return;
  result.histograms = gatherer->Finish();
  result.histograms.run_set = RunSet::OfData(data_hash, shard.index, shard.count);
}

}  // namespace

Calibration Calibrate(const Model& model, const BatchSource& batches,
                      const CalibrationOptions& options) {
  options.choose.Validate();
  if (options.shard && !options.histograms.empty()) {
    Fail("a shard gathers histograms, so it cannot also be given them");
  }
  if (model.predict_net.op().empty()) Fail("the predict net has no operators");
  const fs::path& folder = options.output_dir;
  if (!folder.empty()) PrepareFolder(folder);

  Calibration result;
  SampleReservoir reservoir;
  Gather(model, batches, options, result, reservoir);
  const Dump& dump = result.histograms;
  for (const std::string& warning : dump.Warnings()) LogWarning(warning);
  if (options.shard) {
    if (!folder.empty()) WriteDump(dump, folder / options.shard->FileName());
    return result;
  }
  if (!folder.empty()) {
    WriteTogether(folder, {{"histograms.json", FormatJson(dump)},
                           {"histograms.txt", FormatText(dump)},
                           {"qparams.txt", FormatQparams(dump, ChooseAll(dump, options.choose))}});
  }

  if (options.int8) result.int8 = ConvertToInt8(model, dump, reservoir.batches(), *options.int8);
  result.report = FormatReport(dump, options.choose, result.int8 ? &result.int8->summary : nullptr);
  if (folder.empty()) return result;
  if (result.int8) {
    const Model& int8 = result.int8->model;
    WriteTogether(folder, {{"int8_init_net.pb", int8.init_net.SerializeAsString()},
                           {"int8_predict_net.pb", int8.predict_net.SerializeAsString()},
                           {"report.html", result.report}});
  } else {
    WriteFile(folder / "report.html", result.report);
  }
  return result;
}

}  // namespace quantscope
