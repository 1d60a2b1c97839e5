// A net with one weight.
#pragma once

#include "tests/support/nets.h"

namespace quantscope {

inline caffe2::NetDef Linear() {
  return NetFrom(R"(external_input: ["x", "w", "b"]
                    op { type: "FC" input: ["x", "w", "b"] output: "y" })");
}

// Its output is then `weight`.
inline void RunLinear(LiveNet& live, float weight) {
  Feed(live.workspace, "w", Values{weight}, {1, 1});
  Feed(live.workspace, "b", Values{0});
  CAFFE_ENFORCE(live.Run({1}, {1, 1}));
}

}  // namespace quantscope
