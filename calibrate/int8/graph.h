// The form in which every pass sees a net: operators in order, over values written once.
//
// Shapes and weights are always described in the user's layout. Passes only record whether a node
// will run transposed or in int8; lower.h turns that into operators.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2/proto/caffe2_pb.h"
#include "calibrate/int8/window.h"
#include "quant/dump.h"

namespace quantscope::int8 {

using ValueId = int;
inline constexpr int kNone = -1;

struct Interval {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  double low = -kInfinity;
  double high = kInfinity;

  double width() const { return high - low; }
  Interval Union(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  Interval Intersection(Interval other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  bool operator==(const Interval&) const = default;
};

inline constexpr Interval kUnbounded;
inline constexpr Interval kRelu{.low = 0};

struct Value {
  std::string name;
  std::vector<TensorKey> keys;  // The user's tensors that it stands for.
  bool is_constant = false;
  // The blob is used by name (in a subnet, in place, or across runs), so its writes keep that name
  // and the operators around it are left alone.
  bool frozen = false;
  // False for a score such as accuracy, which one changed label moves too much to judge a net by.
  bool judged = true;
  bool is_float = false;
  std::vector<int64_t> dims;
  int channel_axis = kNone;
  at::Tensor constant;  // Defined for a float constant.
  // If defined, the int8 form holds each channel divided by its entry, and the float form does not.
  at::Tensor bridge;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t channels() const { return dims[channel_axis]; }
  int64_t size() const;
};

enum class Kind {
  kConv,
  kFC,
  kAffine,  // A scale and a shift for each channel, such as batch normalisation.
  kClamp,   // Relu or Clip.
  kSum,
  kConcat,
  kMaxPool,
  kAveragePool,
  kOther,
};

// The levels that a layer's weights may take, for each row of its weight matrix.
struct WeightGrid {
  struct Row {
    float scale = 1;
    int low = 0;
    int high = 0;
    // The engine derives a group's scale from its extremes, so these columns must sit on them.
    int64_t low_column = kNone;
    int64_t high_column = kNone;
  };
  std::vector<Row> rows;
  bool per_group = false;    // A scale for each Conv group or FC row, and not one for all.
  bool limit_pairs = false;  // See engine.h.
  int bits = 8;
  double noise = 0;  // Expected in the net's outputs, relative to their power.
};

struct Node {
  Kind kind = Kind::kOther;
  caffe2::OperatorDef op;  // As given. Its blob names are superseded by the values'.
  // Only kOther lists its constants among the inputs.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<int> origins;  // The user's operators that it stands for.

  // [rows, columns] for Conv and FC, with a Conv's columns ordered by channel and then by tap.
  // One number for each channel for kAffine.
  at::Tensor weight;
  at::Tensor bias;
  Window window;                // Conv and pools.
  int axis = kNone;             // Concat, and the first axis that an FC flattens.
  Interval clamp = kUnbounded;  // Applied to the output.

  bool transposed = false;  // Runs channels-last although the user's net does not.
  bool int8 = false;
  std::string reason;  // Why it is float.
  WeightGrid grid;
  at::Tensor levels;  // The weight matrix on its grid, as int16.

  bool has_matrix() const { return kind == Kind::kConv || kind == Kind::kFC; }
  bool has_levels() const { return int8 && has_matrix(); }
  bool is_pool() const { return kind == Kind::kMaxPool || kind == Kind::kAveragePool; }
  // In int8 it moves levels without rounding, so its inputs and output share their parameters.
  bool passes_levels() const {
    return kind == Kind::kClamp || kind == Kind::kConcat || kind == Kind::kMaxPool;
  }
  void KeepFloat(std::string why) {
    int8 = false;
    reason = std::move(why);
  }
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  int64_t samples = 1;  // In the batch that gave the values their shapes.

  std::set<std::string> named;               // Frozen blobs, and whatever a subnet reads.
  std::vector<caffe2::OperatorDef> hoisted;  // Moved to the init net.
  std::map<int, std::string> removed;        // Why, for each of the user's operators that is gone.
  std::string separator;                     // Occurs in no blob name of the user's.

  const Value& input(const Node& node) const { return values[node.inputs[0]]; }
  const Value& output(const Node& node) const { return values[node.outputs[0]]; }
  bool TouchesFrozen(const Node& node) const;
  // A blob name that cannot clash with the user's.
  std::string Derive(std::string_view name, std::string_view suffix) const;
};

// Who writes and reads each value, as indices of nodes.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  int producer(ValueId value) const { return producers_[value]; }
  const std::vector<int>& readers(ValueId value) const { return readers_[value]; }
  bool is_output(ValueId value) const { return is_output_[value]; }
  size_t count(ValueId value) const { return readers_[value].size() + is_output_[value]; }

 private:
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
};

// The same nodes, all in float and in the user's layout.
Graph InFloat(Graph graph);

// Whether the node is an int8 FC whose result is only wanted as float, and so is never rounded.
bool WritesFloat(const Graph& graph, const Uses& uses, const Node& node);

// For each value, whether the net holds it in int8.
std::vector<bool> QuantizedValues(const Graph& graph, const Uses& uses);

}  // namespace quantscope::int8
