// The keyword arguments that every Python function with a chooser takes.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>

#include "quant/choose.h"

namespace quantscope {

// Defines `name` as call(self, options), with the options spelt out as arguments.
template <typename Self, typename Scope, typename Call>
void DefineWithChooser(Scope& scope, const char* name, const char* doc, Call call) {
  using pybind11::operator""_a;
  scope.def(
      name,
      [call](Self self, const std::optional<std::string>& method, int bits, bool symmetric,
             std::optional<double> percentile, bool power_of_two, std::optional<int> max_level,
             std::optional<int> zero_point) {
        const Grid grid{bits, symmetric, power_of_two, max_level, zero_point};
        return call(self, ChooseOptions::Parse(method, percentile, grid));
      },
      "method"_a = pybind11::none(), "bits"_a = 8, "symmetric"_a = false, pybind11::kw_only(),
      "percentile"_a = pybind11::none(), "power_of_two"_a = false, "max_level"_a = pybind11::none(),
      "zero_point"_a = pybind11::none(), doc);
}

}  // namespace quantscope
