// A net as the passes see it: nodes in order, over values that are written once.
//
// Shapes and weights are always described in the user's layout. The passes only record each node's
// precision and whether it runs transposed, and a target turns that into operators.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/graph/interval.h"
#include "convert/graph/tensor.h"
#include "convert/graph/weight_grid.h"
#include "convert/graph/window.h"
#include "quant/dump.h"
#include "quant/params.h"

namespace quantscope::convert {

using ValueId = int;

// What the net guarantees about the length of an axis, whatever it is given. The length is
// floor((unknown + offset) / divisor) for a numbered unknown, or just the offset without one.
struct Extent {
  int unknown = kNone;
  int64_t offset = 0;
  int64_t divisor = 1;

  bool fixed() const { return unknown == kNone; }
  bool operator==(const Extent&) const = default;
};

struct Value {
  std::string name;
  std::vector<TensorKey> keys;  // The user's tensors that it stands for.
  bool is_constant = false;
  // A subnet, a later run or an in-place operator uses it by name, so the nodes around it stay as
  // they are.
  bool frozen = false;
  // False for an output such as accuracy, which one changed label moves too much to judge a net by.
  bool judged = true;
  Tensor contents;  // Of a constant, or of state before the first run.

  // As one typical batch showed them. Costs may rest on these, but no rewrite may.
  bool is_float = false;
  Dims dims;
  // As the net guarantees them.
  bool fixed_rank = false;
  std::vector<Extent> extents;

  int channel_axis = kNone;             // Without one, the whole value counts as one channel.
  std::optional<Interval> given_range;  // By the user.
  QuantParams params;                   // Where it is held in int8.

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t size() const { return Product(dims); }
  int64_t channels() const { return channel_axis == kNone ? 1 : dims[channel_axis]; }
  bool fixed_channels() const { return channel_axis != kNone && extents[channel_axis].fixed(); }
  bool is_activation() const { return is_float && !is_constant && rank() >= 2 && size() > 0; }
  bool is_float_constant() const { return is_float && is_constant; }
};

enum class Kind {
  // Layers that hold their own weights, which the passes may change. Each has one input.
  kConv,
  kFC,         // Flattens the axes from `axis` on, and multiplies them by a matrix.
  kAffine,     // A scale and a shift for each channel along `axis`, as in batch normalisation.
  kLayerNorm,  // Normalises the last axis, and then does as kAffine.
  kClamp,      // Relu or Clip. It has bounds in place of weights.

  // Other nodes that may run in int8.
  kSum,     // Of inputs that are guaranteed the same shape.
  kConcat,  // Along `axis`.
  kMaxPool,
  kAveragePool,
  kMatMul,  // Of two activations, over their last two axes. `axes` lists the transposed inputs.

  // Nodes that stay as they are, but whose shapes or gradients are known.
  kAdd,  // These four broadcast as NumPy does, unless `axis` says where the second input starts.
  kSub,
  kMul,
  kDiv,
  kElementwise,  // Any other continuous function of the elements at one position.
  kIdentity,
  kReshape,    // To `shape`, if that is known.
  kTranspose,  // Axis i of the output is axis `axes[i]` of the input.
  kMove,       // Each output element is a constant or a copy of an element of the data inputs.
  kLookup,     // Copies or adds rows of the constant table that is its first input.
  kSoftmax,    // Over `axes`, as are the next three.
  kLogSoftmax,
  kReduceSum,
  kReduceMean,
  kShape,  // Depends on its inputs' shapes alone.
  kOther,
};

enum class Precision {
  kFloat,
  kInt8Weights,  // Computes in float, with weights that are stored as int8.
  kInt8,
};

// The form in which an int8 node can hand on its result.
enum class Result { kInt8, kFloat, kAsReadersNeed };

inline constexpr int kLastAxis = -1;

struct Node {
  // How much of the first input's shape the outputs keep, where the kind does not say.
  enum class Keeps { kNothing, kRank, kShape };

  Kind kind = Kind::kOther;
  // The user's operators that it stands for, starting with the one that it was read from. A node
  // that a pass added has none.
  std::vector<int> origins;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  bool pure = false;         // Equal inputs give equal outputs, and it has no other effect.
  bool homogeneous = false;  // Scaling a channel of the first input scales that of the output.
  Keeps keeps = Keeps::kNothing;
  size_t data_inputs = SIZE_MAX;  // How many leading inputs a kMove copies from.
  int axis = kNone;
  std::vector<int> axes;
  Dims shape;  // 0 keeps the input's extent, and -1 stands for any other that is not fixed.
  Window window;
  float epsilon = 0;
  Interval clamp = kUnbounded;  // Applied to the output.

  // [rows, columns] for Conv, FC and Lookup, with a Conv's columns ordered by channel and then by
  // tap. One number for each channel for Affine and LayerNorm.
  Tensor weight;
  Tensor bias;
  ValueId weight_source = kNone;  // The constant that the matrix came from.
  bool tied = false;              // So many layers share the matrix that it must stay the same.

  Precision precision = Precision::kFloat;
  Result result = Result::kInt8;
  bool transposed = false;  // Runs channels-last although the user's net does not.
  std::string reason;       // Why it does not compute in int8.
  WeightGrid grid;
  Tensor levels;       // The matrix on its grid, as int16.
  Tensor fitted_bias;  // Goes with the levels.

  bool int8() const { return precision == Precision::kInt8; }
  bool has_matrix() const { return kind == Kind::kConv || kind == Kind::kFC; }
  bool has_bias() const { return bias.defined(); }
  bool has_levels() const {
    return precision != Precision::kFloat && (has_matrix() || kind == Kind::kLookup);
  }
  bool is_depthwise() const {
    return kind == Kind::kConv && window.groups == rows() && columns() == window.taps();
  }
  bool is_pool() const { return kind == Kind::kMaxPool || kind == Kind::kAveragePool; }
  bool is_arithmetic() const { return kind >= Kind::kAdd && kind <= Kind::kDiv; }
  bool is_elementwise() const { return is_arithmetic() || kind == Kind::kElementwise; }
  // In int8 it moves levels without rounding, so its inputs and output share their parameters.
  bool passes_levels() const {
    return kind == Kind::kClamp || kind == Kind::kConcat || kind == Kind::kMaxPool;
  }
  int64_t rows() const { return weight.dims()[0]; }
  int64_t columns() const { return weight.dims()[1]; }

  void KeepFloat(std::string why) {
    precision = Precision::kFloat;
    reason = std::move(why);
  }
};

// An operator of the net as the user gave it.
struct Operator {
  std::string type;
  std::string name;
  std::vector<std::string> outputs;
  std::string why_removed;  // Empty if a node stands for it.
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Node> constant_nodes;  // They make constants, and need to run only once.
  std::vector<Operator> operators;
  int64_t samples = 1;    // In the typical batch.
  std::string separator;  // Occurs in no name of the user's.

  const Value& input(const Node& node) const { return values[node.inputs[0]]; }
  const Value& output(const Node& node) const { return values[node.outputs[0]]; }
  // The type of the user's operator, or nothing for a node that a pass added.
  std::string_view TypeOf(const Node& node) const;
  bool TouchesFrozen(const Node& node) const;
  // A name that cannot clash with the user's.
  std::string Derive(std::string_view name, std::string_view suffix) const;

  ValueId Add(Value value);
  // A value that is described like `original`, under a derived name.
  ValueId AddTwin(ValueId original);
  void ChooseSeparator(const std::vector<std::string>& names);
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

// Whether the node is int8 and hands on a rounded result.
bool WritesInt8(const Graph& graph, const Uses& uses, const Node& node);

// Whether such a node writes the value.
bool IsWrittenInInt8(const Graph& graph, const Uses& uses, ValueId value);
// For each value, whether the net holds it in int8.
std::vector<bool> QuantizedValues(const Graph& graph, const Uses& uses);

// The first axis of its input that an FC flattens.
inline int FirstFlattenedAxis(const Node& fc, int rank) {
  return fc.axis == kLastAxis ? rank - 1 : fc.axis;
}

// Throws std::logic_error if a value is written twice or read too early, or weights do not fit.
void Verify(const Graph& graph);

}  // namespace quantscope::convert
