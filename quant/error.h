// The exception for faults in what a user supplied: a file, an option, a tensor or a net.
#pragma once

#include <stdexcept>

namespace quantscope {

// Its message is one line that names the culprit, fit to be shown as it is.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace quantscope
