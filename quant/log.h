// glog behind an interface, because Caffe2 defines its own LOG and CHECK macros.
#pragma once

#include <string_view>

namespace quantscope {

// For entry points that own the process: plain lines on stderr, unless glog is already set up.
void LogToStderr();

void LogWarning(std::string_view message);
void LogError(std::string_view message);

}  // namespace quantscope
