// What the int8 conversion did and what it cost, for the report and the terminal.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "quant/choose.h"
#include "quant/deployment.h"

namespace quantscope {

// One operator of the net as the user gave it.
struct LayerSummary {
  int op_index = 0;
  std::string type;
  std::string output;  // The name of its first.
  bool int8 = false;
  bool int8_weights = false;  // Computes in float, but stores int8.
  std::string reason;
  std::string name;  // The operator's own, if it has one.
  bool is_conv_or_fc = false;
  // Estimates of its part in the outputs' noise, and in the new net's time for one batch.
  double noise_share = 0;
  double seconds = 0;
};

// A net that some min_sqnr would give. Only the chosen one has been built and measured.
struct CurvePoint {
  double speedup = 1;
  double sqnr_db = 0;
  bool chosen = false;
};

// An output, or those of its channels that are judged apart from the rest.
struct OutputSummary {
  std::string name;
  double sqnr_db = 0;
};

struct ConversionSummary {
  // These rest on test data, or else on samples that were held out from the fit. Without either,
  // there is no figure.
  std::optional<double> sqnr_db;  // The worst of `outputs`.
  std::vector<OutputSummary> outputs;
  std::optional<double> top1_agreement;  // A share; only where the output is class scores.
  int64_t judged_samples = 0;
  bool judged_on_test_data = false;

  Method method = Method::kL2;  // For the ranges.
  int64_t batch_size = 1;
  double float_seconds = 0;  // For one such batch.
  double int8_seconds = 0;
  size_t float_bytes = 0;
  size_t int8_bytes = 0;
  std::vector<LayerSummary> layers;
  std::vector<CurvePoint> curve;            // From the fastest net to the most exact.
  std::vector<DeployedTensor> tensors;      // Those of the user's that the new net holds in int8.
  std::map<TensorKey, QuantParams> params;  // Their parameters.
  std::vector<std::string> warnings;
};

}  // namespace quantscope
