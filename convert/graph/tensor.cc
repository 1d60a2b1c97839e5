#include "convert/graph/tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <numeric>
#include <stdexcept>

namespace quantscope {
namespace {

size_t ElementBytes(DataType type) {
  const std::optional<ElementType> element = ToElementType(type);
  return element ? SizeOf(*element) : 0;
}

// Fills `to` in order, from elements that lie `strides` apart along each axis of `dims`.
template <typename Word>
Word* Gather(const Word* from, std::span<const int64_t> dims, const int64_t* strides, Word* to) {
  for (int64_t index = 0; index < dims[0]; ++index, from += strides[0]) {
    if (dims.size() == 1) {
      *to++ = *from;
    } else {
      to = Gather(from, dims.subspan(1), strides + 1, to);
    }
  }
  return to;
}

}  // namespace

int64_t Product(std::span<const int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

std::optional<ElementType> ToElementType(DataType type) {
  static_assert(static_cast<int>(DataType::kUInt64) == static_cast<int>(ElementType::kUInt64));
  if (type == DataType::kOpaque) return std::nullopt;
  return type == DataType::kBool ? ElementType::kUInt8 : static_cast<ElementType>(type);
}

std::string_view NameOf(DataType type) {
  constexpr std::array kNames{"float32", "float16", "bfloat16", "float64", "int8",
                              "int16",   "int32",   "int64",    "uint8",   "uint16",
                              "uint32",  "uint64",  "bool",     "object"};
  return kNames[static_cast<int>(type)];
}

Tensor::Tensor(DataType type, Dims dims) : type_(type), dims_(std::move(dims)) {
  data_.reset(::operator new(bytes(), std::align_val_t{kAlignment}),
              [](void* memory) { ::operator delete(memory, std::align_val_t{kAlignment}); });
}

Tensor::Tensor(DataType type, Dims dims, std::shared_ptr<void> data)
    : type_(type), dims_(std::move(dims)), data_(std::move(data)) {
  // Runtimes give an empty tensor no address, but it is still defined.
  if (!data_ && !is_opaque() && size() == 0) *this = Tensor(type_, dims_);
}

Tensor Tensor::Zeros(Dims dims) {
  Tensor zeros(DataType::kFloat32, std::move(dims));
  std::ranges::fill(zeros.floats(), 0.0F);
  return zeros;
}

Tensor Tensor::CopyOf(DataType type, Dims dims, const void* elements) {
  Tensor copy(type, std::move(dims));
  if (copy.bytes() > 0) std::memcpy(copy.data(), elements, copy.bytes());
  return copy;
}

size_t Tensor::bytes() const { return size() * ElementBytes(type_); }

double Tensor::At(int64_t index) const {
  switch (type_) {
    case DataType::kFloat32:
      return data<float>()[index];
    case DataType::kFloat64:
      return data<double>()[index];
    case DataType::kInt8:
      return data<int8_t>()[index];
    case DataType::kInt16:
      return data<int16_t>()[index];
    case DataType::kInt32:
      return data<int32_t>()[index];
    case DataType::kInt64:
      return static_cast<double>(data<int64_t>()[index]);
    case DataType::kUInt8:
    case DataType::kBool:
      return data<uint8_t>()[index];
    case DataType::kUInt16:
      return data<uint16_t>()[index];
    case DataType::kUInt32:
      return data<uint32_t>()[index];
    case DataType::kUInt64:
      return static_cast<double>(data<uint64_t>()[index]);
    default:
      throw std::logic_error(fmt::format("a {} is read as a number", NameOf(type_)));
  }
}

Tensor Tensor::Rows(int64_t first, int64_t count) const {
  const size_t row_bytes = Product(std::span(dims_).subspan(1)) * ElementBytes(type_);
  Dims dims = dims_;
  dims[0] = count;
  return {type_, std::move(dims), {data_, data<char>() + first * row_bytes}};
}

Tensor Tensor::Permuted(std::span<const int> order) const {
  if (std::ranges::is_sorted(order)) return Clone();
  Dims dims;
  Dims strides;
  for (const int axis : order) {
    dims.push_back(dims_[axis]);
    strides.push_back(Product(std::span(dims_).subspan(axis + 1)));
  }
  Tensor result(type_, dims);
  const auto gather = [&]<typename Word>(Word) {
    Gather(data<Word>(), dims, strides.data(), result.data<Word>());
  };
  switch (ElementBytes(type_)) {
    case 1:
      gather(uint8_t{});
      break;
    case 2:
      gather(uint16_t{});
      break;
    case 4:
      gather(uint32_t{});
      break;
    default:
      gather(uint64_t{});
  }
  return result;
}

Tensor Tensor::WithAxisMoved(int from, int to) const {
  std::vector<int> order(dims_.size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Permuted(order);
}

Tensor Scaled(const Tensor& tensor, float factor) {
  if (!tensor.defined() || factor == 1) return tensor;
  Tensor scaled = tensor.Clone();
  for (float& element : scaled.floats()) element *= factor;
  return scaled;
}

Dims ToIntegers(const Tensor& tensor) {
  Dims numbers(tensor.defined() ? tensor.size() : 0);
  for (size_t index = 0; index < numbers.size(); ++index)
    numbers[index] = static_cast<int64_t>(tensor.At(index));
  return numbers;
}

std::string Describe(const Tensor& tensor) {
  return fmt::format("{} {}", NameOf(tensor.type()), tensor.dims());
}

}  // namespace quantscope
