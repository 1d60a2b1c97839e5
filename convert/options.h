// What a user can ask of the int8 conversion.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "quant/choose.h"

namespace quantscope {

struct Int8Options {
  std::optional<Method> method;  // Unset: chosen by its effect on the net's outputs.
  double percentile = 99.99;
  // Asks for the fastest net that reaches this many decibels on held-out samples.
  std::optional<double> min_sqnr;
  // Lets weights use levels whose products saturate on CPUs without VNNI.
  bool vnni_only = false;
  // For ONNX: signed activations with zero point 0.
  bool symmetric = false;
  // Glob patterns on an operator's name or outputs. Each must match something.
  std::vector<std::string> float_layers;
  // (min, max) by tensor, in place of the chosen range.
  std::map<std::string, std::pair<double, double>> ranges;
};

}  // namespace quantscope
