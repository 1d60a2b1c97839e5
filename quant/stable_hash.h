#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace quantscope {

// Sixteen hex digits that are the same in every process and release.
inline std::string StableHash(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a.
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

}  // namespace quantscope
