#include "calibrate/subject.h"

#include <fmt/ranges.h>

#include "quant/fail.h"

namespace quantscope {

std::string Subject::OnlyInput() const {
  const std::vector<std::string> names = inputs();
  if (names.empty()) Fail("the net reads no input");
  if (names.size() != 1)
    Fail("the data must be named after the net's inputs: {}", fmt::join(names, ", "));
  return names.front();
}

}  // namespace quantscope
