#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

namespace quantscope::convert {

// Union-find over 0 .. count - 1. A set is named by its least member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t Find(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void Join(size_t a, size_t b) {
    const auto [root, other] = std::minmax({Find(a), Find(b)});
    parents_[other] = root;
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace quantscope::convert
