// What the passes ask of a target, the engine that the new net is for: what may be int8, under
// which rules and at what cost, and to write the result.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/graph/graph.h"
#include "convert/graph/layout.h"
#include "convert/runtime.h"

namespace quantscope::convert {

using Files = std::vector<std::pair<std::string, std::string>>;  // Names and contents.

// A net in its runtime's own format.
class StoredNet {
 public:
  virtual ~StoredNet() = default;

  virtual std::unique_ptr<LoadedNet> Load() const = 0;
  // The names of the files start with `stem`.
  virtual Files Serialize(std::string_view stem) const = 0;
  virtual size_t bytes() const = 0;
};

// The ways in which the target can run a node. Times are estimates in nanoseconds, for one core and
// the typical batch. They never come from a stopwatch, so the same inputs give the same net.
struct NodeOptions {
  std::string obstacle;  // Why it cannot run in int8, or empty if it can.
  Result result = Result::kInt8;
  Sides transposable;
  bool int8_is_transposed = false;

  double float_time = 0;
  double transposed_time = 0;  // In float.
  double int8_time = 0;
};

// The times to bring a value from one form into another.
struct ConversionTimes {
  double transpose = 0;
  double quantize = 0;
  double dequantize = 0;
  double rescale = 0;  // Multiplying each channel by a number.
};

class Target {
 public:
  virtual ~Target() = default;

  // One entry for each node.
  virtual std::vector<NodeOptions> OptionsFor(const Graph& graph) const = 0;
  virtual ConversionTimes TimesFor(const Value& value) const = 0;
  // The same target with the times of a processor on which int8 gains less, if the net may meet
  // one.
  virtual std::unique_ptr<Target> OnWeakerProcessor() const { return nullptr; }

  // The forms that an int8 Conv or FC can take its weights in. There is at least one.
  virtual std::vector<WeightRule> WeightRulesFor(const Graph& graph, const Node& node) const = 0;

  // The form that the parameters of activations must take.
  virtual Grid activation_grid() const { return {}; }
  // The nearest scale that the engine will use as it is given.
  virtual float UsableActivationScale(float scale) const { return scale; }

  // A node that only stores int8 weights has 8-bit levels and a scale for each row.
  virtual std::shared_ptr<const StoredNet> Write(const Graph& graph) const = 0;
};

}  // namespace quantscope::convert
