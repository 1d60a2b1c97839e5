#include "observers/dump_names.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "observers/net_layout.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

fs::path BeforeExtension(fs::path path, std::string_view insert) {
  return path.replace_filename(
      fmt::format("{}{}{}", path.stem().string(), insert, path.extension().string()));
}

}  // namespace

fs::path PeriodPath(const fs::path& path, uint64_t period) {
  return period == 0 ? path : BeforeExtension(path, fmt::format("_{}", period));
}

fs::path ForkPath(const fs::path& path, int process) {
  return BeforeExtension(path, fmt::format(".fork{}", process));
}

fs::path SiblingPath(const fs::path& path, std::string_view net_name, std::string_view identity) {
  std::string name(net_name.empty() ? "net" : net_name.substr(0, 48));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return BeforeExtension(path, fmt::format(".{}-{:.8}", name, StableHash(identity)));
}

std::vector<fs::path> FindSiblings(const fs::path& path) {
  const std::string prefix = path.stem().string() + '.';
  const std::string extension = path.extension().string();
  std::vector<fs::path> siblings;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(fs::absolute(path).parent_path(), unreadable)) {
    std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix) || !name.ends_with(extension)) continue;
    name.resize(name.size() - extension.size());
    if (fnmatch("*.*-????????", name.c_str(), 0) == 0) siblings.push_back(entry.path());
  }
  std::ranges::sort(siblings);
  return siblings;
}

}  // namespace quantscope
