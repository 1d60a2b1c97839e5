// glog behind an interface, because Caffe2 defines its own LOG and CHECK macros.
#pragma once

#include <string_view>

namespace quantscope {

void LogWarning(std::string_view message);
void LogError(std::string_view message);

}  // namespace quantscope
