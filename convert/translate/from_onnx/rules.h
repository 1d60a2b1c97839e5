// How each ONNX operator, as it is from opset 13 on, is written in Caffe2.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "convert/translate/axes.h"
#include "convert/translate/from_onnx/step.h"

namespace quantscope::convert::translate::from_onnx {

struct Rule {
  Types types;  // Of the first input.
  std::function<void(Step&)> translate;
  bool takes_empty = false;
};
using Rules = std::map<std::string, Rule>;

Rules LayerRules();  // Products, pools and normalisation.
Rules MathRules();   // Elementwise operators and reductions.
Rules ShapeRules();  // Operators that only move elements.

// Adds a pool over the whole of each channel of the first input, and gives its result.
std::string AddGlobalPool(Step& step, const std::string& type);

}  // namespace quantscope::convert::translate::from_onnx
