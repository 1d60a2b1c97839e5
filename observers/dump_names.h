// The names of the files that grow from the one that a user gave.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace quantscope {

// x.hist -> x_3.hist; period 0 is the final dump, and keeps the name.
std::filesystem::path PeriodPath(const std::filesystem::path& path, uint64_t period);

// x.hist -> x.fork123.hist, for a forked child, which must not replace its parent's file.
std::filesystem::path ForkPath(const std::filesystem::path& path, int process);

// x.hist -> x.NAME-1a2b3c4d.hist, for a net that is not the main one to name this file. The digits
// are a hash of `identity`.
std::filesystem::path SiblingPath(const std::filesystem::path& path, std::string_view net_name,
                                  std::string_view identity);

// The existing files that SiblingPath could have named, sorted.
std::vector<std::filesystem::path> FindSiblings(const std::filesystem::path& path);

}  // namespace quantscope
