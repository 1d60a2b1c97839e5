// Restates an old model in opset 13, the first with a scale for each channel of a weight.
#pragma once

#include <map>
#include <string>

#include "convert/onnx/model.h"

namespace quantscope::convert::onnx {

inline constexpr int kOldestOpset = 7;

// Takes opsets 7 to 12, and leaves later ones alone. The model keeps its meaning and the name of
// every tensor and node. If something cannot be restated, it throws Error and changes nothing.
//
// An old Softmax spans all axes from its own on, so it takes four nodes unless that axis is known
// to be the last. `known_ranks` adds to the ranks that the model declares.
void UpgradeTo13(Model& model, const std::map<std::string, int>& known_ranks = {});

}  // namespace quantscope::convert::onnx
