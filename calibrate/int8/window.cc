#include "calibrate/int8/window.h"

#include <c10/util/accumulate.h>

#include <algorithm>

#include "caffe2/proto/caffe2_legacy.pb.h"
#include "calibrate/int8/operators.h"

namespace quantscope::int8 {
namespace {

// Reads "NAMEs", or else "NAME", or else "NAME_x" if there is one for every x in `sides`.
std::vector<int> ReadSpelling(const caffe2::OperatorDef& op, const std::string& name,
                              std::string_view sides, int count, int fallback) {
  std::vector<int> numbers = GetInts(op, name + "s");
  if (!numbers.empty()) return numbers;
  for (const char side : sides) {
    if (Has(op, name + '_' + side)) numbers.push_back(Get(op, name + '_' + side, 0));
  }
  if (Has(op, name) || numbers.size() != sides.size())
    numbers.assign(count, Get(op, name, fallback));
  return numbers;
}

}  // namespace

Window Window::Read(const caffe2::OperatorDef& op, int rank) {
  Window window{.kernel = ReadSpelling(op, "kernel", "hw", rank, 0),
                .strides = ReadSpelling(op, "stride", "hw", rank, 1),
                .dilations = ReadSpelling(op, "dilation", "hw", rank, 1),
                .pads = ReadSpelling(op, "pad", "tlbr", 2 * rank, 0),
                .groups = Get(op, "group", 1)};
  const int legacy_pad = Get(op, "legacy_pad", 0);
  if (legacy_pad == caffe2::SAME && AllEqual(window.strides, 1)) {
    for (int axis = 0; axis < window.rank(); ++axis) {
      window.pads[axis] = (window.kernel[axis] - 1) / 2;
      window.pads[rank + axis] = window.kernel[axis] / 2;
    }
  } else if (legacy_pad != caffe2::VALID) {
    window.legacy_pad = legacy_pad;
  }
  return window;
}

void Window::Write(caffe2::OperatorDef& op) const {
  Set(op, "kernels", kernel);
  Set(op, "strides", strides);
  Set(op, "dilations", dilations);
  Set(op, "group", groups);
  if (legacy_pad != caffe2::NOTSET) Set(op, "legacy_pad", legacy_pad);
  if (legacy_pad != caffe2::SAME) Set(op, "pads", pads);
}

int Window::taps() const { return static_cast<int>(c10::multiply_integers(kernel)); }

bool Window::pointwise() const {
  return AllEqual(kernel, 1) && AllEqual(strides, 1) && AllEqual(pads, 0);
}

bool AllEqual(const std::vector<int>& numbers, int value) {
  return std::ranges::all_of(numbers, [&](int number) { return number == value; });
}

}  // namespace quantscope::int8
