// A dense array in C order: the form in which data passes between files, runtimes and passes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "quant/element_type.h"

namespace quantscope {

using Dims = std::vector<int64_t>;

int64_t Product(std::span<const int64_t> dims);

// The numbers have the order of ElementType.
enum class DataType {
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kBool,
  kOpaque,  // Strings, sequences and the like, which only the runtime that made them can read.
};

inline DataType ToDataType(ElementType type) { return static_cast<DataType>(type); }
// How a histogram reads the type, unless it is opaque.
std::optional<ElementType> ToElementType(DataType type);
// NumPy's name for the type.
std::string_view NameOf(DataType type);

// Copies share their memory. Only the code that creates a tensor writes to it.
class Tensor {
 public:
  Tensor() = default;
  // The elements start out unset.
  Tensor(DataType type, Dims dims);
  // On memory that `data` keeps alive. An opaque tensor points to the runtime's own object.
  Tensor(DataType type, Dims dims, std::shared_ptr<void> data);

  // Vectorised sums round differently at different alignments, so every tensor has the same one.
  static constexpr size_t kAlignment = 64;

  static Tensor Zeros(Dims dims);  // Of float32.
  static Tensor CopyOf(DataType type, Dims dims, const void* elements);

  bool defined() const { return data_ != nullptr; }
  DataType type() const { return type_; }
  bool is_float() const { return type_ == DataType::kFloat32; }
  bool is_opaque() const { return type_ == DataType::kOpaque; }

  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return Product(dims_); }
  size_t bytes() const;  // 0 if it is opaque.

  template <typename T = void>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  std::span<float> floats() const { return {data<float>(), static_cast<size_t>(size())}; }
  // An element of any type but the 16-bit floats, by its position in memory.
  double At(int64_t index) const;

  Tensor Clone() const { return CopyOf(type_, dims_, data()); }
  Tensor Reshaped(Dims dims) const { return {type_, std::move(dims), data_}; }
  // A view of `count` entries of the first axis.
  Tensor Rows(int64_t first, int64_t count) const;
  // A copy whose axis i is this tensor's axis `order[i]`.
  Tensor Permuted(std::span<const int> order) const;
  // A copy with one axis taken out and put back in another place.
  Tensor WithAxisMoved(int from, int to) const;

 private:
  DataType type_ = DataType::kOpaque;
  Dims dims_;
  std::shared_ptr<void> data_;
};

// The float tensor times a number. An undefined one stays so.
Tensor Scaled(const Tensor& tensor, float factor);
// The elements as whole numbers, for a tensor that holds a shape or axes. None if it is undefined.
Dims ToIntegers(const Tensor& tensor);

// Such as "float32 [8, 3]", for messages.
std::string Describe(const Tensor& tensor);

}  // namespace quantscope
