// Input beyond these is refused before anything is allocated for it. docs/formats.md lists them.
#pragma once

#include <cstddef>

namespace quantscope::limits {

inline constexpr size_t kMaxLinearBins = size_t{1} << 20;
inline constexpr size_t kMaxLineBytes = size_t{32} << 20;
inline constexpr size_t kMaxDumpBytes = size_t{2} << 30;
inline constexpr size_t kMaxChannels = size_t{1} << 16;
inline constexpr size_t kMaxArrayHeaderBytes = size_t{1} << 16;
inline constexpr size_t kMaxArrayRank = 32;
inline constexpr size_t kMaxBatchBytes = size_t{4} << 30;

}  // namespace quantscope::limits
