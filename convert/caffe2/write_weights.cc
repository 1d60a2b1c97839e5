#include "convert/caffe2/write_weights.h"

#include "convert/caffe2/operators.h"
#include "convert/graph/layout.h"

namespace quantscope::convert::c2 {
namespace {

constexpr int kMiddleLevel = 128;

// level - offset(row), for each level.
template <typename Offset>
Tensor ToBytes(const Tensor& levels, Offset offset) {
  const Tensor bytes(DataType::kUInt8, levels.dims());
  const int64_t columns = levels.dims()[1];
  for (int64_t row = 0; row < levels.dims()[0]; ++row) {
    const int16_t* first = levels.data<int16_t>() + row * columns;
    std::transform(
        first, first + columns, bytes.data<uint8_t>() + row * columns,
        [lowest = offset(row)](int16_t level) { return static_cast<uint8_t>(level - lowest); });
  }
  return bytes;
}

template <typename Field>
Tensor OneForEachRow(const WeightGrid& grid, Field field) {
  const Tensor numbers(DataType::kFloat32, {std::ssize(grid.rows)});
  std::ranges::transform(grid.rows, numbers.data<float>(), field);
  return numbers;
}

// The engine would give a group of zeros a scale of 0.1, too coarse for its bias. One step on the
// least scale prevents that.
Tensor WithoutEmptyGroups(const Node& node) {
  Tensor levels = node.levels.Clone();
  const int64_t groups = node.kind == Kind::kFC ? node.rows() : node.window.groups;
  const int64_t size = levels.size() / groups;
  for (int64_t group = 0; group < groups; ++group) {
    const std::span own(levels.data<int16_t>() + group * size, size);
    if (std::ranges::any_of(own, std::identity())) continue;
    own[0] = node.grid.rows[group * size / node.columns()].high > 0 ? 1 : -1;
  }
  return levels;
}

}  // namespace

std::string WeightWriter::Name(const Node& node, std::string_view role) const {
  return graph_.Derive(graph_.output(node).name, role);
}

Tensor WeightWriter::Arranged(const Node& node, const Tensor& matrix) const {
  return node.has_matrix() ? ArrangeMatrix(graph_, node, matrix, RunsChannelsLast(graph_, node))
                           : matrix;
}

std::string WeightWriter::Fill(caffe2::OperatorDef op, const std::string& name) {
  const auto [entry, is_new] =
      fills_.try_emplace(std::hash<std::string>()(op.SerializeAsString()), name);
  if (is_new) ops_.emplace_back(std::move(op)).set_output(0, name);
  return entry->second;
}

std::string WeightWriter::Floats(const Node& node, std::string_view role, const Tensor& tensor) {
  caffe2::OperatorDef op = MakeOp("GivenTensorFill", {}, "");
  Set(op, "shape", tensor.dims());
  caffe2::Argument& values = *op.add_arg();
  values.set_name("values");
  values.mutable_floats()->Add(tensor.floats().begin(), tensor.floats().end());
  return Fill(std::move(op), Name(node, role));
}

std::string WeightWriter::Bytes(const Node& node, const Tensor& bytes, QuantParams params) {
  const Tensor arranged = Arranged(node, bytes);
  caffe2::OperatorDef op = MakeOp("Int8GivenTensorFill", {}, "");
  Set(op, "shape", arranged.dims());
  Set(op, "values", std::string(arranged.data<char>(), arranged.bytes()));
  Set(op, "Y_scale", params.scale);
  Set(op, "Y_zero_point", params.zero_point);
  return Fill(std::move(op), Name(node, "levels"));
}

// An int8 tensor has one scale, so rows get their own from a multiplication in float.
std::string WeightWriter::Expand(const Node& node, const Tensor& levels) {
  const std::string weight = Name(node, "w");
  const auto by_row = [&](const std::string& type, std::string_view role, auto field) {
    const std::string numbers = Floats(node, role, OneForEachRow(node.grid, field));
    caffe2::OperatorDef& op = ops_.emplace_back(MakeOp(type, {weight, numbers}, weight));
    Set(op, "broadcast", 1);
    Set(op, "axis", 0);
  };
  const bool centred = !node.grid.rule.spans_extremes;
  const Tensor bytes = ToBytes(
      levels, [&](int64_t row) { return centred ? -kMiddleLevel : node.grid.rows[row].low; });
  const std::string stored = Bytes(node, bytes, {1, centred ? kMiddleLevel : 0});
  ops_.push_back(MakeOp("Int8Dequantize", {stored}, weight, kEngine));
  if (!centred) by_row("Add", "lows", &WeightGrid::Row::low);
  by_row("Mul", "scales", &WeightGrid::Row::scale);
  return weight;
}

std::string WeightWriter::Matrix(const Node& node) {
  return node.has_levels() ? Expand(node, node.levels)
                           : Floats(node, "w", Arranged(node, node.weight));
}

std::string WeightWriter::Packed(const Node& node, const caffe2::OperatorDef& op,
                                 const std::string& bias) {
  // The engine gives groups their own scales only when it quantizes float weights itself. So the
  // levels are then expanded to floats from which it recovers exactly their grids.
  const bool expands = node.grid.rule.spans_extremes;
  const std::string weight =
      expands ? Expand(node, WithoutEmptyGroups(node))
              : Bytes(node, ToBytes(node.levels, [](int64_t) { return -kMiddleLevel; }),
                      {node.grid.rows[0].scale, kMiddleLevel});
  caffe2::OperatorDef& pack =
      ops_.emplace_back(MakeOp(node.kind == Kind::kFC ? "Int8FCPackWeight" : "Int8ConvPackWeight",
                               {weight}, Name(node, "packed"), kEngine));
  // Both operators must agree on the geometry and on the number of scales.
  for (const auto& argument : op.arg()) {
    if (!argument.name().starts_with("Y_") && argument.name() != "dequantize_output")
      *pack.add_arg() = argument;
  }
  if (!expands) return Name(node, "packed");
  Set(pack, "weight_precision", node.grid.rule.bits);
  if (node.kind == Kind::kFC && Has(op, "Y_scale")) {
    // Left to itself, the FC would quantize every bias with the first row's scale.
    pack.add_input(bias);
    Set(pack, "in_scale", graph_.input(node).params.scale);
  }
  ops_.push_back(MakeOp("Free", {weight}, weight));
  return Name(node, "packed");
}

}  // namespace quantscope::convert::c2
