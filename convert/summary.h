// What the int8 conversion did and what it cost, for the report and the terminal.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "quant/choose.h"
#include "quant/dump.h"
#include "quant/params.h"

namespace quantscope {

// One operator of the net as the user gave it.
struct LayerSummary {
  int op_index = 0;
  std::string type;
  std::string output;  // The name of its first.
  bool int8 = false;
  bool int8_weights = false;  // Computes in float, but stores int8.
  std::string reason;
};

// An output, or those of its channels that are judged apart from the rest.
struct OutputSummary {
  std::string name;
  double sqnr_db = 0;
};

struct ConversionSummary {
  // These four rest on samples that were held out from the fit. Without any, there is no figure.
  std::optional<double> sqnr_db;  // The worst of `outputs`.
  std::vector<OutputSummary> outputs;
  std::optional<double> top1_agreement;  // A share; only where the output is class scores.
  int64_t judged_samples = 0;

  Method method = Method::kL2;  // For the ranges.
  int64_t batch_size = 1;
  double float_seconds = 0;  // For one such batch.
  double int8_seconds = 0;
  size_t float_bytes = 0;
  size_t int8_bytes = 0;
  std::vector<LayerSummary> layers;
  // The parameters in use, for the user's tensors that the int8 net holds quantized.
  std::map<TensorKey, QuantParams> params;
  std::vector<std::string> warnings;
};

}  // namespace quantscope
