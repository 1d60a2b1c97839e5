#include "convert/translate/refusals.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace quantscope::convert::translate {

void Refusals::Add(const std::string& kind, const std::string& reason, const std::string& name) {
  names_[reason.empty() ? kind : kind + " with " + reason].push_back(name);
}

std::string Refusals::List() const {
  std::vector<std::string> items;
  for (const auto& [kind, names] : names_) {
    const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    items.push_back(names[0].empty() ? kind : fmt::format("{} ('{}'{})", kind, names[0], more));
  }
  std::string line = fmt::to_string(fmt::join(items, "; "));
  std::ranges::replace(line, '\n', ' ');
  return line;
}

}  // namespace quantscope::convert::translate
