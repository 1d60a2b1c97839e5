// Counts at rest. Most are small or zero, so each block of them takes only the bytes it needs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quantscope {

class PackedCounts {
 public:
  explicit PackedCounts(std::span<const uint64_t> counts);

  std::vector<uint64_t> Unpack() const;
  size_t HeapBytes() const { return widths_.size() + bytes_.size(); }

 private:
  size_t size_;
  std::vector<uint8_t> widths_;  // Of each block's counts, in bytes: 0, 1, 2, 4 or 8.
  std::vector<std::byte> bytes_;
};

}  // namespace quantscope
