// ONNX Runtime's errors, as a user should see them.
#pragma once

#include <string>

namespace quantscope::convert::onnx {

// One line, without the source files, C++ signatures and failed conditions that it came with.
std::string TidyMessage(std::string message);

}  // namespace quantscope::convert::onnx
