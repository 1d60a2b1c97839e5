// Caffe2's tensor types as ours, and back.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "c10/core/ScalarType.h"
#include "quant/element_type.h"

namespace quantscope {

inline auto ElementTypePairs() {
  using caffe2::TypeMeta;
  return std::array{std::pair(TypeMeta::Make<float>(), ElementType::kFloat32),
                    std::pair(TypeMeta::Make<at::Half>(), ElementType::kFloat16),
                    std::pair(TypeMeta::Make<at::BFloat16>(), ElementType::kBFloat16),
                    std::pair(TypeMeta::Make<double>(), ElementType::kFloat64),
                    std::pair(TypeMeta::Make<int8_t>(), ElementType::kInt8),
                    std::pair(TypeMeta::Make<int16_t>(), ElementType::kInt16),
                    std::pair(TypeMeta::Make<int32_t>(), ElementType::kInt32),
                    std::pair(TypeMeta::Make<int64_t>(), ElementType::kInt64),
                    std::pair(TypeMeta::Make<uint8_t>(), ElementType::kUInt8),
                    std::pair(TypeMeta::Make<uint16_t>(), ElementType::kUInt16),
                    std::pair(TypeMeta::Make<bool>(), ElementType::kUInt8)};
}

inline std::optional<ElementType> ElementTypeOf(caffe2::TypeMeta wanted) {
  for (const auto& [meta, type] : ElementTypePairs()) {
    if (meta == wanted) return type;
  }
  return std::nullopt;
}

inline std::optional<caffe2::TypeMeta> TypeMetaOf(ElementType wanted) {
  for (const auto& [meta, type] : ElementTypePairs()) {
    if (type == wanted) return meta;
  }
  return std::nullopt;
}

}  // namespace quantscope
