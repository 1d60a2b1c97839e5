// A Caffe2 net as one run shows it: each write of a blob is a value with a type and a shape.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "convert/graph/batch.h"
#include "quant/dump.h"

namespace quantscope::convert::translate::to_onnx {

struct Value {
  TensorKey key;
  DataType type = DataType::kOpaque;
  Dims dims;  // On the sample. Only the rank holds for other inputs.
  Tensor constant;
  bool needed = false;  // Whether an output depends on it.

  int rank() const { return static_cast<int>(dims.size()); }
};

struct Call {
  ::caffe2::OperatorDef op;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
};

struct Trace {
  std::deque<Value> values;  // In the order in which they come to be.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<Call> calls;      // Those that the outputs need, and whose results are not constant.
  std::set<std::string> state;  // Blobs that carry a needed value from one run to the next.
};

// `is_pure` says if a type of operator makes constants of constants. Throws Error if the run fails.
Trace TraceNet(const ::caffe2::NetDef& init_net, const ::caffe2::NetDef& predict_net,
               const Batch& sample, const std::vector<std::string>& outputs,
               const std::function<bool(const std::string&)>& is_pure);

}  // namespace quantscope::convert::translate::to_onnx
