// The parameters that an int8 net really uses, and how its calibration data filled them.
//
// They differ from those that a float net's histograms would be given, because the conversion
// rescales and shifts channels. docs/formats.md describes the file.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "quant/dump.h"
#include "quant/level_counter.h"

namespace quantscope {

inline constexpr std::string_view kDeploymentFile = "int8_params.json";

struct DeployedTensor {
  TensorKey key;     // In the float net.
  std::string stem;  // Its names in the int8 net start with this, which ends in their last '@'.
  QuantParams params;
  // What those cover in the float net's own units: the ranges of all the channels together.
  QuantParams envelope;
  LevelCounts levels{};  // On the samples that the weights were fitted to.
};

struct Deployment {
  std::string fingerprint;  // Of the float net.
  int64_t sample_size = 1;  // The values in all inputs of an average sample.
  std::vector<DeployedTensor> tensors;
};

std::map<TensorKey, QuantParams> ByKey(const std::vector<DeployedTensor>& tensors,
                                       QuantParams DeployedTensor::* which);

std::string FormatDeployment(const Deployment& deployment);
// Throws Error, naming `source`.
Deployment ParseDeployment(const std::string& text, const std::string& source);

}  // namespace quantscope
