// The geometry of a convolution or a pool, which Caffe2 lets a net spell in several ways.
#pragma once

#include <vector>

#include "caffe2/proto/caffe2_pb.h"

namespace quantscope::int8 {

struct Window {
  // One for each spatial axis.
  std::vector<int> kernel;
  std::vector<int> strides;
  std::vector<int> dilations;
  std::vector<int> pads;  // Before each axis, and then after each.
  int groups = 1;
  int legacy_pad = 0;  // Set only where the padding depends on the input's size.

  static Window Read(const caffe2::OperatorDef& op, int rank);
  void Write(caffe2::OperatorDef& op) const;

  int rank() const { return static_cast<int>(kernel.size()); }
  int taps() const;
  // Whether each output reads just the input at its own position.
  bool pointwise() const;
};

bool AllEqual(const std::vector<int>& numbers, int value);

}  // namespace quantscope::int8
