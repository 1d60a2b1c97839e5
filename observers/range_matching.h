// Pairs the outputs of a net with the tensors of a dump, by blob name and write order, so that a
// float net's dump fits its int8 twin.
#pragma once

#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "quant/dump.h"

namespace quantscope {

struct Match {
  int op_index;
  int output_index;
  const TensorRecord* tensor;
};

// Whether the operator runs on a DNNLOWP engine and takes output parameters.
bool TakesOutputParams(const caffe2::OperatorDef& op);

// Throws Error, naming the file and line, if the dump is of another net or leaves an int8 operator
// without a range.
std::vector<Match> MatchRanges(const caffe2::NetDef& net, const Dump& dump);

}  // namespace quantscope
