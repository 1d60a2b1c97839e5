// The offline job: samples -> histograms -> parameters, int8 net and report.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "calibrate/shard.h"
#include "calibrate/subject.h"
#include "quant/choose.h"
#include "quant/dump.h"

namespace quantscope {

struct CalibrationOptions {
  std::filesystem::path output_dir;                 // Created if need be. Empty writes nothing.
  ChooseOptions choose;                             // For qparams.txt.
  std::optional<Int8Options> int8 = Int8Options();  // Unset leaves out the int8 net.
  std::optional<Shard> shard;        // Gathers only this share, and writes only its histograms.
  std::filesystem::path histograms;  // A dump of this net, to take the ranges from.
  std::vector<std::filesystem::path> net_files;  // Where the net came from. They are never removed.
  BatchSource test_data;  // Judges the int8 net, in place of samples held out from the fit.
};

struct Calibration {
  Dump histograms;
  int64_t samples = 0;
  std::optional<ConversionSummary> summary;
  convert::Files nets;  // The int8 net, after the float one if that was translated.
  std::string report;   // HTML.
};

// Throws Error. The histograms are saved before the conversion starts, so they outlast its failure.
Calibration Calibrate(const Subject& subject, const BatchSource& batches,
                      const CalibrationOptions& options);

}  // namespace quantscope
