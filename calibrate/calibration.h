// The offline job: samples -> histograms -> parameters, int8 net and report.
#pragma once

#include <filesystem>
#include <optional>

#include "calibrate/batch.h"
#include "calibrate/int8/convert.h"
#include "calibrate/model.h"
#include "calibrate/shard.h"
#include "quant/choose.h"
#include "quant/dump.h"

namespace quantscope {

struct CalibrationOptions {
  std::filesystem::path output_dir;                 // Created if need be. Empty writes nothing.
  ChooseOptions choose;                             // For qparams.txt.
  std::optional<Int8Options> int8 = Int8Options();  // Unset leaves out the int8 net.
  std::optional<Shard> shard;        // Gathers only this share, and writes only its histograms.
  std::filesystem::path histograms;  // A dump of this net, to use in place of observing.
};

struct Calibration {
  Dump histograms;
  int64_t samples = 0;
  std::optional<Int8Conversion> int8;
  std::string report;  // HTML.
};

// Throws Error. The histograms are saved before the conversion starts, so they outlast its failure.
Calibration Calibrate(const Model& model, const BatchSource& batches,
                      const CalibrationOptions& options);

}  // namespace quantscope
