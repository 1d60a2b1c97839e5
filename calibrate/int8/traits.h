// What the passes know about Caffe2's operator types, beyond those that have a Kind.
#pragma once

#include <string_view>

namespace quantscope::int8 {

struct Traits {
  bool identity = false;     // At inference its first output is its input.
  bool reshapes = false;     // Changes only the shape.
  bool hoistable = false;    // Equal inputs give equal outputs.
  bool by_products = false;  // Outputs after the first are bookkeeping.
  bool elementwise = false;
  bool takes_order = false;  // Works channels-last when told to.
  bool homogeneous = false;  // Scaling an input channel scales that output channel alike.
};

Traits TraitsOf(std::string_view type);

}  // namespace quantscope::int8
