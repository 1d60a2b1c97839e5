#pragma once

#include <fmt/format.h>

#include <utility>

#include "quant/error.h"

namespace quantscope {

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace quantscope
