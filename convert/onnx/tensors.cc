#include "convert/onnx/tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "quant/fail.h"

namespace quantscope::convert::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

// In the order of DataType.
constexpr std::array kTypeCodes{TensorProto::FLOAT,  TensorProto::FLOAT16,  TensorProto::BFLOAT16,
                                TensorProto::DOUBLE, TensorProto::INT8,     TensorProto::INT16,
                                TensorProto::INT32,  TensorProto::INT64,    TensorProto::UINT8,
                                TensorProto::UINT16, TensorProto::UINT32,   TensorProto::UINT64,
                                TensorProto::BOOL,   TensorProto::UNDEFINED};

// A list may be wider than the elements, which are then the low bytes of its entries.
template <typename Entry>
Tensor FromList(const TensorProto& proto, DataType type, const Dims& dims,
                const google::protobuf::RepeatedField<Entry>& list) {
  if (list.size() != Product(dims)) {
    Fail("tensor {:?} has {} elements, but its shape {} needs {}", proto.name(), list.size(), dims,
         Product(dims));
  }
  Tensor tensor(type, dims);
  const size_t width = SizeOf(*ToElementType(type));
  for (int index = 0; index < list.size(); ++index) {
    std::memcpy(tensor.data<char>() + index * width, &list[index], width);
  }
  return tensor;
}

}  // namespace

DataType FromOnnxType(int code) {
  const auto* found = std::ranges::find(kTypeCodes, code);
  if (found == kTypeCodes.end()) return DataType::kOpaque;
  return static_cast<DataType>(found - kTypeCodes.begin());
}

int ToOnnxType(DataType type) { return kTypeCodes[static_cast<int>(type)]; }

std::optional<size_t> BytesNeeded(const TensorProto& proto) {
  const std::optional<ElementType> element = ToElementType(FromOnnxType(proto.data_type()));
  if (!element) return std::nullopt;
  auto bytes = static_cast<int64_t>(SizeOf(*element));
  for (const int64_t dim : proto.dims()) {
    if (dim < 0 || __builtin_mul_overflow(bytes, dim, &bytes)) {
      Fail("tensor {:?} has the impossible shape [{}]", proto.name(),
           fmt::join(proto.dims(), ", "));
    }
  }
  return bytes;
}

Tensor ToTensor(const TensorProto& proto) {
  const std::optional<size_t> bytes = BytesNeeded(proto);
  if (!bytes) Fail("tensor {:?} has the unsupported type {}", proto.name(), proto.data_type());
  const DataType type = FromOnnxType(proto.data_type());
  const Dims dims(proto.dims().begin(), proto.dims().end());
  if (proto.has_raw_data()) {
    if (proto.raw_data().size() != *bytes) {
      Fail("tensor {:?} has {} bytes, but its shape {} needs {}", proto.name(),
           proto.raw_data().size(), dims, *bytes);
    }
    return Tensor::CopyOf(type, dims, proto.raw_data().data());
  }
  switch (type) {
    case DataType::kFloat32:
      return FromList(proto, type, dims, proto.float_data());
    case DataType::kFloat64:
      return FromList(proto, type, dims, proto.double_data());
    case DataType::kInt64:
      return FromList(proto, type, dims, proto.int64_data());
    case DataType::kUInt32:
    case DataType::kUInt64:
      return FromList(proto, type, dims, proto.uint64_data());
    default:
      return FromList(proto, type, dims, proto.int32_data());
  }
}

TensorProto HeaderOf(const Tensor& tensor, const std::string& name) {
  TensorProto proto;
  if (!name.empty()) proto.set_name(name);
  proto.set_data_type(ToOnnxType(tensor.type()));
  proto.mutable_dims()->Add(tensor.dims().begin(), tensor.dims().end());
  return proto;
}

void SetElements(const Tensor& tensor, TensorProto& proto) {
  proto.mutable_raw_data()->assign(tensor.data<char>(), tensor.bytes());
}

TensorProto ToProto(const Tensor& tensor, const std::string& name) {
  TensorProto proto = HeaderOf(tensor, name);
  SetElements(tensor, proto);
  return proto;
}

Tensor Int64List(const Dims& values) {
  return Tensor::CopyOf(DataType::kInt64, {std::ssize(values)}, values.data());
}

Tensor FloatList(const std::vector<float>& values) {
  return Tensor::CopyOf(DataType::kFloat32, {std::ssize(values)}, values.data());
}

Tensor FloatScalar(float value) { return Tensor::CopyOf(DataType::kFloat32, {}, &value); }

ValueInfoProto MakeValueInfo(const std::string& name, DataType type,
                             const std::optional<Dims>& dims) {
  ValueInfoProto value;
  value.set_name(name);
  TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(ToOnnxType(type));
  if (!dims) return value;
  TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t length : *dims) {
    TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (length >= 0) dim.set_dim_value(length);
  }
  return value;
}

}  // namespace quantscope::convert::onnx
