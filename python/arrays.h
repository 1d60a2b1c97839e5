// NumPy arrays as the histogram reads them.
#pragma once

#include <pybind11/numpy.h>

#include <array>
#include <bit>

#include "quant/tensor_view.h"

namespace quantscope {

inline ElementType ElementTypeOf(const pybind11::dtype& dtype) {
  using enum ElementType;
  const auto width = std::countr_zero(static_cast<size_t>(dtype.itemsize()));
  if (width <= 3 && dtype.byteorder() != '>') {
    switch (dtype.kind()) {
      case 'f':
        if (width > 0) return std::array{kFloat16, kFloat32, kFloat64}[width - 1];
        break;
      case 'i':
        return std::array{kInt8, kInt16, kInt32, kInt64}[width];
      case 'u':
      case 'b':
        return std::array{kUInt8, kUInt16, kUInt32, kUInt64}[width];
      default:
        if (dtype.attr("name").cast<std::string>() == "bfloat16") return kBFloat16;
    }
  }
  throw pybind11::type_error("values of type " + dtype.attr("name").cast<std::string>() +
                             " are not supported; allowed are floats and integers");
}

// Copies only what is no array yet, or has the other byte order.
inline pybind11::array AsNativeArray(const pybind11::object& values) {
  pybind11::array array(values);
  if (array.dtype().byteorder() != '>') return array;
  return array.attr("astype")(array.dtype().attr("newbyteorder")("="));
}

inline TensorView ViewOf(const pybind11::array& array) {
  TensorView view{array.data(), ElementTypeOf(array.dtype()), {}};
  view.axes.reserve(array.ndim());
  for (pybind11::ssize_t i = 0; i < array.ndim(); ++i) {
    view.axes.push_back({array.shape(i), array.strides(i)});
  }
  return view;
}

}  // namespace quantscope
