// What a translator cannot take, gathered so that one error lists it all.
#pragma once

#include <fmt/format.h>

#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace quantscope::convert::translate {

// Its message, if it has one, completes "Conv with ...".
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::format(format, std::forward<Args>(args)...));
}

class Refusals {
 public:
  // `name` says which operator, input or constant of that kind it is, if there can be several.
  void Add(const std::string& kind, const std::string& reason = "", const std::string& name = "");

  bool empty() const { return names_.empty(); }
  // Such as "Einsum ('a' and 1 more); Resize with mode=linear ('d')".
  std::string List() const;

 private:
  std::map<std::string, std::vector<std::string>> names_;
};

}  // namespace quantscope::convert::translate
