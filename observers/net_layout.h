// What a NetDef says about its tensors, before anything runs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "observers/options.h"
#include "quant/dump.h"

namespace quantscope {

// A blob that the net reads before it writes it: an input or a weight.
struct ExternalRead {
  std::string blob;
  int op_index;  // Its first reader.
  int input_index;
  bool is_weight;  // Every reader takes it where a layer takes its parameters.
};

std::vector<ExternalRead> ExternalReads(const caffe2::NetDef& net);

bool IsInput(const ExternalRead& read, const ObserverOptions& options);

// A dump of no runs, with a record for each tensor that `options` selects: inputs, then writes.
Dump BlankDump(const caffe2::NetDef& net, const ObserverOptions& options);

// Depends on the operators' types, blobs and arguments, and not on names, engines or devices.
std::string Fingerprint(const caffe2::NetDef& net);

// Subnets included.
int CountOperators(const caffe2::NetDef& net);

}  // namespace quantscope
