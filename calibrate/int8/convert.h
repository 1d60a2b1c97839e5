// From a float model and its histograms to an int8 model that runs in stock Caffe2.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "calibrate/batch.h"
#include "calibrate/model.h"
#include "calibrate/summary.h"
#include "quant/choose.h"
#include "quant/dump.h"

namespace quantscope {

struct Int8Options {
  std::optional<Method> method;  // Unset: chosen by its effect on the net's outputs.
  double percentile = 99.99;
  // Lets weights use levels whose products saturate on CPUs without VNNI.
  bool vnni_only = false;
  // Glob patterns on an operator's name or output blob. Each must match something.
  std::vector<std::string> float_layers;
  // (min, max) by blob, in place of the chosen range.
  std::map<std::string, std::pair<double, double>> ranges;
};

struct Int8Conversion {
  Model model;
  ConversionSummary summary;
};

// `histograms` describes `model` over all the data, and sets the activation ranges. `batches`, a
// part of that data, serves to fit the weights and to compare the result with float. The same
// arguments give the same model at any thread count. Throws Error if the result is broken.
Int8Conversion ConvertToInt8(const Model& model, const Dump& histograms,
                             std::span<const Batch> batches, const Int8Options& options);

}  // namespace quantscope
