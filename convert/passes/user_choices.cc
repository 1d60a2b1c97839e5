#include "convert/passes/user_choices.h"

#include <fnmatch.h>

#include <cmath>

#include "quant/fail.h"

namespace quantscope::convert {

std::vector<bool> MatchOperators(const Graph& graph, std::span<const std::string> patterns) {
  std::vector<bool> matched(graph.operators.size());
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) {
      return !name.empty() && (name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0);
    };
    bool found = false;
    for (size_t index = 0; index < matched.size(); ++index) {
      const Operator& op = graph.operators[index];
      if (matches(op.name) || std::ranges::any_of(op.outputs, matches))
        matched[index] = found = true;
    }
    if (!found) Fail("float layer '{}' matches no operator's name or output", pattern);
  }
  return matched;
}

bool IsExcluded(const Node& node, const std::vector<bool>& matched) {
  return std::ranges::any_of(node.origins, [&](int origin) { return matched[origin]; });
}

void ApplyGivenRanges(Graph& graph, const Int8Options& options) {
  for (const auto& [name, range] : options.ranges) {
    const auto [low, high] = range;
    if (!(low < high) || !std::isfinite(high - low)) {
      Fail("the range [{}, {}] for '{}' must be finite, with min below max", low, high, name);
    }
    bool found = false;
    for (Value& value : graph.values) {
      if (value.is_constant || !std::ranges::contains(value.keys, name, &TensorKey::blob)) continue;
      value.given_range = {low, high};
      found = true;
    }
    if (!found) Fail("a range is given for '{}', which is no input or result of the net", name);
  }
}

}  // namespace quantscope::convert
