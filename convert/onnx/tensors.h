// Tensors and their types, to and from ONNX's messages.
#pragma once

#include <optional>
#include <string>

#include "convert/graph/tensor.h"
#include "convert/onnx/format.pb.h"

namespace quantscope::convert::onnx {

// A code that has no DataType of its own is opaque, and the opaque type has the code UNDEFINED.
DataType FromOnnxType(int code);
int ToOnnxType(DataType type);

// Throws Error if the type is opaque, or if the elements do not fit the shape.
Tensor ToTensor(const TensorProto& proto);
TensorProto ToProto(const Tensor& tensor, const std::string& name = "");

// The two halves of ToProto: the name, type and shape, and then the elements.
TensorProto HeaderOf(const Tensor& tensor, const std::string& name);
void SetElements(const Tensor& tensor, TensorProto& proto);

// How many bytes the elements take, unless their type is opaque. Throws Error for an absurd shape.
std::optional<size_t> BytesNeeded(const TensorProto& proto);

// The forms in which operators take axes, shapes and bounds.
Tensor Int64List(const Dims& values);
Tensor FloatList(const std::vector<float>& values);
Tensor FloatScalar(float value);

// Declares a tensor. An axis of -1 is open, and without `dims` so is the rank.
ValueInfoProto MakeValueInfo(const std::string& name, DataType type,
                             const std::optional<Dims>& dims = std::nullopt);

}  // namespace quantscope::convert::onnx
