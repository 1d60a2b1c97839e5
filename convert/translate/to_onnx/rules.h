// How each Caffe2 operator is written in ONNX. A rule may rely on the ranks and types that the
// sample gave, and on the shapes of constants, but never on the length of a computed axis.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "convert/translate/axes.h"
#include "convert/translate/to_onnx/step.h"

namespace quantscope::convert::translate::to_onnx {

using Rule = std::function<void(Step&)>;
using Rules = std::map<std::string, Rule>;

Rules LayerRules();   // Products, normalisation and embedding bags.
Rules MathRules();    // Elementwise operators and reductions.
Rules ShapeRules();   // Operators that only move elements.
Rules WindowRules();  // Convolutions, pools and other operators on images.

}  // namespace quantscope::convert::translate::to_onnx
