#include "observers/dump_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <random>

#include "observers/net_layout.h"
#include "quant/stable_hash.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

bool IsWordLetter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

// These name other sets, so they cannot name a net.
bool IsReserved(std::string_view word) { return word == "also" || word == "earlier"; }

bool IsNetLabel(std::string_view label) {
  const size_t dash = label.find('-');
  if (dash == std::string_view::npos || label.size() != dash + 9) return false;
  const std::string_view name = label.substr(0, dash);
  return std::ranges::all_of(name, IsWordLetter) && !IsReserved(name) &&
         label.find_first_not_of("0123456789abcdef", dash + 1) == std::string_view::npos;
}

// From what stands between a set's stem and its extension.
std::optional<DumpSetName::Member> ParseMember(std::string_view text) {
  DumpSetName::Member member;
  if (text.starts_with('_') && !text.starts_with("_0")) {
    text = {std::from_chars(text.begin() + 1, text.end(), member.period).ptr, text.end()};
    if (member.period == 0) return std::nullopt;
  }
  if (text.empty()) return member;
  if (!text.starts_with('.') || !IsNetLabel(text.substr(1))) return std::nullopt;
  member.net = text.substr(1);
  return member;
}

}  // namespace

DumpSetName::DumpSetName(const fs::path& path)
    : folder_(fs::absolute(path).parent_path()), stem_(path.stem()), extension_(path.extension()) {}

DumpSetName DumpSetName::WithLongerStem(std::string_view suffix) const {
  DumpSetName name = *this;
  name.stem_ += suffix;
  return name;
}

DumpSetName DumpSetName::OfFork(int process) const {
  return WithLongerStem(fmt::format(".fork{}", process));
}

DumpSetName DumpSetName::Beside() const {
  return WithLongerStem(fmt::format(".also-{:08x}", RandomId() >> 32));
}

DumpSetName DumpSetName::Earlier() const {
  return WithLongerStem(fmt::format(".earlier-{:08x}", RandomId() >> 32));
}

fs::path DumpSetName::Path(const Member& member) const {
  std::string name = stem_;
  if (member.period != 0) name += fmt::format("_{}", member.period);
  if (!member.net.empty()) name += '.' + member.net;
  return folder_ / (name + extension_);
}

fs::path DumpSetName::LockPath() const {
  return folder_ / fmt::format(".{}{}.lock", stem_, extension_);
}

std::vector<DumpSetName::Member> DumpSetName::FindMembers() const {
  std::vector<Member> members;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder_, unreadable)) {
    std::string name = entry.path().filename();
    if (!name.starts_with(stem_)) continue;
    name.erase(0, stem_.size());
    if (!name.ends_with(extension_)) continue;
    name.resize(name.size() - extension_.size());
    const std::optional<Member> member = ParseMember(name);
    if (member && entry.is_regular_file(unreadable)) members.push_back(*member);
  }
  std::ranges::sort(members);
  return members;
}

std::string NetLabel(std::string_view net_name, std::string_view identity) {
  std::string name(net_name.empty() ? "net" : net_name.substr(0, 48));
  std::ranges::replace_if(name, std::not_fn(IsWordLetter), '_');
  return fmt::format("{}{}-{:.8}", name, IsReserved(name) ? "_" : "", StableHash(identity));
}

uint64_t RandomId() {
  std::random_device random;
  return (uint64_t{random()} << 32) | random();
}

}  // namespace quantscope
