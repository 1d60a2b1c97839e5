#include "quant/packed_counts.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>

namespace quantscope {
namespace {

constexpr size_t kBlock = 32;

// Calls `visit` with an array for one block, of the unsigned type that has this width.
template <typename Visit>
void WithBlockOf(uint8_t width, Visit visit) {
  if (width == 1) visit(std::array<uint8_t, kBlock>());
  if (width == 2) visit(std::array<uint16_t, kBlock>());
  if (width == 4) visit(std::array<uint32_t, kBlock>());
  if (width == 8) visit(std::array<uint64_t, kBlock>());
}

}  // namespace

PackedCounts::PackedCounts(std::span<const uint64_t> counts)
    : size_(counts.size()), widths_((size_ + kBlock - 1) / kBlock) {
  const auto block = [&](size_t index) {
    return counts.subspan(index * kBlock, std::min(kBlock, size_ - index * kBlock));
  };
  for (size_t index = 0; index < widths_.size(); ++index) {
    const uint64_t bits =
        std::accumulate(block(index).begin(), block(index).end(), uint64_t{0}, std::bit_or());
    widths_[index] = bits == 0 ? 0 : std::bit_ceil((std::bit_width(bits) + 7U) / 8U);
  }
  bytes_.resize(kBlock * std::accumulate(widths_.begin(), widths_.end(), size_t{0}));
  std::byte* next = bytes_.data();
  for (size_t index = 0; index < widths_.size(); next += kBlock * widths_[index++]) {
    WithBlockOf(widths_[index], [&](auto narrow) {
      std::ranges::copy(block(index), narrow.begin());
      std::memcpy(next, narrow.data(), sizeof(narrow));
    });
  }
}

std::vector<uint64_t> PackedCounts::Unpack() const {
  std::vector<uint64_t> counts(widths_.size() * kBlock);
  const std::byte* next = bytes_.data();
  for (size_t index = 0; index < widths_.size(); next += kBlock * widths_[index++]) {
    WithBlockOf(widths_[index], [&](auto narrow) {
      std::memcpy(narrow.data(), next, sizeof(narrow));
      std::ranges::copy(narrow, &counts[index * kBlock]);
    });
  }
  counts.resize(size_);
  return counts;
}

}  // namespace quantscope
