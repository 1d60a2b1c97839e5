// Caffe2's own quantization settings: the caffe2_dnnlowp_* flags, and the operator arguments that
// override them.
#pragma once

#include "caffe2/proto/caffe2_pb.h"
#include "quant/choose.h"

namespace quantscope {

// Pass an empty operator for the flags alone. Throws Error for a value that is not allowed.
ChooseOptions DnnlowpSettings(const caffe2::OperatorDef& op, bool is_weight);

// From the original's terms: a kind's name, and a share between 0.5 and 1 for the p99 kind.
ChooseOptions SettingsFor(std::string_view kind, const Grid& grid, double p99_threshold);

}  // namespace quantscope
