// The names of the files that grow from the one that a user gave. Together they are its set:
//
//   x.hist   x_3.hist                         the main net's final dump, and its third period
//   x.NET-1a2b3c4d.hist   x_3.NET-...hist     the same for another net
//
// A set that cannot have the name gets a longer stem: x.fork123, x.also-1a2b3c4d or x.earlier-....
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace quantscope {

class DumpSetName {
 public:
  struct Member {
    uint64_t period = 0;  // 0 for the final dump.
    std::string net;      // From NetLabel; empty for the main net.
    auto operator<=>(const Member&) const = default;
  };

  explicit DumpSetName(const std::filesystem::path& path);

  DumpSetName OfFork(int process) const;
  // Each call of these two gives a new name.
  DumpSetName Beside() const;
  DumpSetName Earlier() const;

  std::filesystem::path Path(const Member& member) const;
  std::filesystem::path Path() const { return Path(Member()); }
  std::filesystem::path LockPath() const;
  // Those that exist as regular files, in order.
  std::vector<Member> FindMembers() const;

  bool operator==(const DumpSetName&) const = default;

 private:
  DumpSetName WithLongerStem(std::string_view suffix) const;

  std::filesystem::path folder_;
  std::string stem_;
  std::string extension_;
};

// NAME-1a2b3c4d, whose digits are a hash of `identity`.
std::string NetLabel(std::string_view net_name, std::string_view identity);

uint64_t RandomId();

}  // namespace quantscope
