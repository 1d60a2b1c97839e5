// Writing Caffe2's operators and constants.
#pragma once

#include <concepts>
#include <string>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "convert/onnx/nodes.h"

namespace quantscope::convert::translate::from_onnx {

using Blobs = std::vector<std::string>;

// An operator's argument, written as {"axis", 1}.
struct Argument {
  template <typename Value>
  Argument(const char* name, const Value& value) {
    def.set_name(name);
    if constexpr (std::integral<Value>) {
      def.set_i(value);
    } else if constexpr (std::floating_point<Value>) {
      def.set_f(value);
    } else if constexpr (std::same_as<Value, Dims>) {
      def.mutable_ints()->Add(value.begin(), value.end());
    } else {
      def.set_s(value);
    }
  }

  ::caffe2::Argument def;
};
using Arguments = std::vector<Argument>;

::caffe2::OperatorDef& AddOperator(::caffe2::NetDef& net, const std::string& type,
                                   const Blobs& inputs, const Blobs& outputs,
                                   const Arguments& arguments);

// The argument that tells Cast to make this type. Throws Unsupported if it cannot.
Argument CastTo(DataType type);

// Adds the operators that make a constant. Throws Unsupported if there are none for its type.
void AddFill(::caffe2::NetDef& init_net, const std::string& blob, const Tensor& value,
             onnx::Names& names);

}  // namespace quantscope::convert::translate::from_onnx
