#include "convert/caffe2/traits.h"

#include <algorithm>
#include <initializer_list>

namespace quantscope::convert::c2 {

Traits TraitsOf(std::string_view type) {
  const auto among = [&](std::initializer_list<std::string_view> types) {
    return std::ranges::find(types, type) != types.end();
  };
  Traits traits;
  traits.identity = among({"Alias", "Copy", "Dropout", "EnsureCPUOutput", "Free", "StopGradient"});
  traits.reshapes = among({"ExpandDims", "Flatten", "Reshape", "Squeeze"});
  traits.elementwise =
      among({"Abs",         "Add",        "Clip",  "Div",  "Elu",     "Exp",      "Gelu",
             "HardSigmoid", "LeakyRelu",  "Log",   "Max",  "Min",     "Mish",     "Mul",
             "Negative",    "Relu",       "Scale", "Selu", "Sigmoid", "Softplus", "Softsign",
             "Sqr",         "Sqrt",       "Sub",   "Sum",  "Swish",   "Tanh",     "Erf",
             "Rsqrt",       "Reciprocal", "Sin",   "Cos"});
  traits.moves = among({"BatchGather", "ChannelShuffle", "Expand", "Gather", "PadImage",
                        "ResizeNearest", "Slice", "Split", "Tile"});
  traits.is_score = type.ends_with("Accuracy");
  traits.pure = traits.reshapes || traits.moves || traits.elementwise ||
                type.starts_with("GivenTensor") ||
                among({"Alias", "Cast", "Concat", "ConstantFill", "Copy", "Shape", "Transpose"});
  traits.by_products =
      among({"Concat", "Dropout", "InstanceNorm", "LayerNorm", "LRN", "Reshape", "SpatialBN"});
  traits.takes_order = among({"ChannelShuffle", "LRN", "PadImage", "PRelu", "ResizeNearest"});
  traits.homogeneous = among({"LeakyRelu", "PRelu", "ResizeNearest"});
  return traits;
}

}  // namespace quantscope::convert::c2
