// Reading and writing the arguments of Caffe2 operators.
#pragma once

#include <string>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "caffe2/utils/proto_utils.h"

namespace quantscope::convert::c2 {

// A misspelt engine would silently run float.
inline const std::string kEngine = "DNNLOWP";

inline bool Has(const caffe2::OperatorDef& op, const std::string& name) {
  return caffe2::ArgumentHelper::HasArgument(op, name);
}

template <typename T>
T Get(const caffe2::OperatorDef& op, const std::string& name, const T& fallback) {
  return caffe2::ArgumentHelper(op).GetSingleArgument<T>(name, fallback);
}

inline std::vector<int> GetInts(const caffe2::OperatorDef& op, const std::string& name) {
  return caffe2::ArgumentHelper(op).GetRepeatedArgument<int>(name);
}

template <typename T>
void Set(caffe2::OperatorDef& op, const std::string& name, const T& value) {
  *caffe2::GetMutableArgument(name, /*create_if_missing=*/true, &op) =
      caffe2::MakeArgument(name, value);
}

inline bool IsChannelsLast(const caffe2::OperatorDef& op) {
  const auto order = Get<std::string>(op, "order", "NCHW");
  return order == "NHWC" || order == "nhwc";
}

inline void SetChannelsLast(caffe2::OperatorDef& op, bool last) {
  Set<std::string>(op, "order", last ? "NHWC" : "NCHW");
}

// The axis along which a Concat or Split of tensors of this rank works.
inline int JoinAxis(const caffe2::OperatorDef& op, int rank) {
  const int axis = Get(op, "axis", IsChannelsLast(op) ? 3 : 1);
  return axis < 0 ? axis + rank : axis;
}

inline caffe2::OperatorDef MakeOp(const std::string& type, const std::vector<std::string>& inputs,
                                  const std::string& output, const std::string& engine = "") {
  caffe2::OperatorDef op;
  op.set_type(type);
  op.mutable_input()->Add(inputs.begin(), inputs.end());
  op.add_output(output);
  if (!engine.empty()) op.set_engine(engine);
  return op;
}

}  // namespace quantscope::convert::c2
