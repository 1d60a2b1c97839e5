#pragma once

#include "caffe2/core/logging.h"
#include "quant/error.h"

namespace quantscope {

// Rethrows an Error as Caffe2's own kind, to which Caffe2 adds the operator that failed.
template <typename Function>
auto Enforced(Function function) {
  try {
    return function();
  } catch (const Error& error) {
    CAFFE_THROW(error.what());
  }
}

}  // namespace quantscope
