// What the int8 conversion did and what it cost, for the report and the terminal. Free of Caffe2.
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
  std::string output;  // Its first output blob.
  bool int8 = false;
  std::string reason;
};

struct ConversionSummary {
  double sqnr_db = 0;                    // Of the worst output, against float.
  std::optional<double> top1_agreement;  // A share; only where the output is class scores.
  int64_t judged_samples = 0;            // Behind those two, and held out from the fit.
  Method method = Method::kL2;           // For the ranges.
  double float_seconds = 0;              // Per batch.
  double int8_seconds = 0;
  size_t float_bytes = 0;  // Both nets, serialized.
  size_t int8_bytes = 0;
  std::vector<LayerSummary> layers;
  // The parameters in use, for the user's tensors that the int8 net holds quantized.
  std::map<TensorKey, QuantParams> params;
  std::vector<std::string> warnings;
};

}  // namespace quantscope
