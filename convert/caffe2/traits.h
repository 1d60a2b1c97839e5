// What is known about Caffe2's operator types by their names alone.
#pragma once

#include <string_view>

namespace quantscope::convert::c2 {

struct Traits {
  bool identity = false;     // At inference its first output is its input.
  bool reshapes = false;     // Changes only the shape.
  bool moves = false;        // Only copies elements of its first input.
  bool pure = false;         // Equal inputs give equal outputs.
  bool by_products = false;  // Outputs after the first are bookkeeping.
  bool elementwise = false;
  bool is_score = false;     // Such as an accuracy, which a net is not judged by.
  bool takes_order = false;  // Works channels-last when told to.
  bool homogeneous = false;  // Scaling an input channel scales that output channel alike.
};

Traits TraitsOf(std::string_view type);

}  // namespace quantscope::convert::c2
