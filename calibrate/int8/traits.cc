#include "calibrate/int8/traits.h"

#include <algorithm>
#include <initializer_list>

namespace quantscope::int8 {

Traits TraitsOf(std::string_view type) {
  const auto among = [&](std::initializer_list<std::string_view> types) {
    return std::ranges::find(types, type) != types.end();
  };
  Traits traits;
  traits.identity = among({"Alias", "Copy", "Dropout", "EnsureCPUOutput", "Free", "StopGradient"});
  traits.reshapes = among({"ExpandDims", "Flatten", "Reshape", "Squeeze"});
  traits.elementwise =
      among({"Abs",         "Add",       "Clip",  "Div",  "Elu",     "Exp",      "Gelu",
             "HardSigmoid", "LeakyRelu", "Log",   "Max",  "Min",     "Mish",     "Mul",
             "Negative",    "Relu",      "Scale", "Selu", "Sigmoid", "Softplus", "Softsign",
             "Sqr",         "Sqrt",      "Sub",   "Sum",  "Swish",   "Tanh"});
  traits.hoistable = traits.reshapes || traits.elementwise || type.starts_with("GivenTensor") ||
                     among({"Alias", "Cast", "Concat", "ConstantFill", "Copy", "Gather", "Shape",
                            "Slice", "Transpose"});
  traits.by_products =
      among({"Concat", "Dropout", "InstanceNorm", "LayerNorm", "LRN", "Reshape", "SpatialBN"});
  traits.takes_order = among({"ChannelShuffle", "LRN", "PadImage", "PRelu", "ResizeNearest"});
  traits.homogeneous = among({"LeakyRelu", "PRelu", "ResizeNearest"});
  return traits;
}

}  // namespace quantscope::int8
