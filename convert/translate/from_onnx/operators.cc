#include "convert/translate/from_onnx/operators.h"

#include <cmath>
#include <map>

#include "convert/translate/refusals.h"

namespace quantscope::convert::translate::from_onnx {
namespace {

// Adds a fill, and gives the argument that takes its values.
::caffe2::Argument& StartFill(::caffe2::NetDef& net, const std::string& type,
                              const std::string& blob, const Tensor& value) {
  return *AddOperator(net, type, {}, {blob}, {{"shape", value.dims()}, {"values", Dims()}})
              .mutable_arg(1);
}

// Arguments hold only floats, so a double is the sum of a float and of what that leaves over.
void AddDoubleFill(::caffe2::NetDef& net, const std::string& blob, const Tensor& value,
                   onnx::Names& names) {
  const std::string rest = names.Fresh(blob + "_rest");
  ::caffe2::Argument& high = StartFill(net, "GivenTensorDoubleFill", blob, value);
  ::caffe2::Argument& low = StartFill(net, "GivenTensorDoubleFill", rest, value);
  for (const double number : std::span(value.data<double>(), value.size())) {
    const auto rounded = static_cast<float>(number);
    if (std::isinf(rounded) && !std::isinf(number)) Refuse("a number beyond float32");
    high.add_floats(rounded);
    low.add_floats(std::isinf(number) ? 0 : static_cast<float>(number - rounded));
  }
  AddOperator(net, "Add", {blob, rest}, {blob}, {});
}

}  // namespace

::caffe2::OperatorDef& AddOperator(::caffe2::NetDef& net, const std::string& type,
                                   const Blobs& inputs, const Blobs& outputs,
                                   const Arguments& arguments) {
  ::caffe2::OperatorDef& op = *net.add_op();
  op.set_type(type);
  op.mutable_input()->Add(inputs.begin(), inputs.end());
  op.mutable_output()->Add(outputs.begin(), outputs.end());
  for (const Argument& argument : arguments) *op.add_arg() = argument.def;
  return op;
}

Argument CastTo(DataType type) {
  using Code = ::caffe2::TensorProto;
  static const std::map<DataType, int> kCodes{
      {DataType::kFloat32, Code::FLOAT}, {DataType::kFloat64, Code::DOUBLE},
      {DataType::kInt8, Code::INT8},     {DataType::kInt16, Code::INT16},
      {DataType::kInt32, Code::INT32},   {DataType::kInt64, Code::INT64},
      {DataType::kUInt8, Code::UINT8},   {DataType::kUInt16, Code::UINT16},
      {DataType::kBool, Code::BOOL}};
  const auto code = kCodes.find(type);
  if (code == kCodes.end()) Refuse("type {}", NameOf(type));
  return {"to", code->second};
}

void AddFill(::caffe2::NetDef& init_net, const std::string& blob, const Tensor& value,
             onnx::Names& names) {
  if (value.is_float()) {
    ::caffe2::Argument& values = StartFill(init_net, "GivenTensorFill", blob, value);
    values.mutable_floats()->Add(value.data<float>(), value.data<float>() + value.size());
  } else if (value.type() == DataType::kFloat64) {
    AddDoubleFill(init_net, blob, value, names);
  } else if (value.type() == DataType::kInt64) {
    ::caffe2::Argument& values = StartFill(init_net, "GivenTensorInt64Fill", blob, value);
    values.mutable_ints()->Add(value.data<int64_t>(), value.data<int64_t>() + value.size());
  } else {
    const Argument cast = CastTo(value.type());
    const std::string wide = value.type() == DataType::kInt32 ? blob : names.Fresh(blob + "_int32");
    ::caffe2::Argument& values = StartFill(init_net, "GivenTensorIntFill", wide, value);
    for (int64_t index = 0; index < value.size(); ++index) values.add_ints(value.At(index));
    if (wide != blob) AddOperator(init_net, "Cast", {wide}, {blob}, {cast});
  }
}

}  // namespace quantscope::convert::translate::from_onnx
