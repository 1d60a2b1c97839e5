#include "convert/onnx/write_weights.h"

#include <cstring>

#include "convert/graph/batch.h"
#include "convert/graph/layout.h"
#include "convert/onnx/nodes.h"

namespace quantscope::convert::onnx {
namespace {

// A table of this size (16 MB as floats) does not stay in the cache, so it is read faster in int8,
// if its rows are long enough to outweigh looking up their scales.
constexpr int64_t kLeastWeightsOfLargeTable = 1 << 22;
constexpr int64_t kLeastColumnsOfLargeTable = 128;

std::vector<float> RowScales(const Node& node, float factor = 1) {
  std::vector<float> scales;
  scales.reserve(node.grid.rows.size());
  for (const WeightGrid::Row& row : node.grid.rows) scales.push_back(factor * row.scale);
  return scales;
}

Tensor LevelsAsBytes(const Node& node) {
  Tensor bytes(DataType::kInt8, node.levels.dims());
  std::copy_n(node.levels.data<int16_t>(), bytes.size(), bytes.data<int8_t>());
  return bytes;
}

}  // namespace

std::string WeightWriter::Constant(const std::string& owner, std::string_view role,
                                   const Tensor& tensor) {
  const auto [entry, is_new] = constants_.try_emplace({tensor.type(), ContentHash({{"", tensor}})},
                                                      graph_.Derive(owner, role));
  if (is_new) model_.weights[entry->second] = tensor;
  return entry->second;
}

Tensor WeightWriter::Arranged(const Node& node, const Tensor& matrix, bool by_columns) const {
  if (node.kind == Kind::kConv) return ArrangeMatrix(graph_, node, matrix, /*channels_last=*/false);
  return by_columns ? matrix.WithAxisMoved(1, 0) : matrix;
}

std::string WeightWriter::Dequantized(const Node& node, std::string_view role, const Tensor& levels,
                                      const std::vector<float>& scales, int axis) {
  const std::string name = graph_.Derive(graph_.output(node).name, role);
  const Tensor zeros(levels.type(), {node.rows()});
  std::memset(zeros.data(), 0, zeros.bytes());
  NodeProto& dequantize = *model_.proto.mutable_graph()->add_node() =
      MakeNode("DequantizeLinear",
               {Constant(name, "levels", levels), Constant(name, "scales", FloatList(scales)),
                Constant(name, "zeros", zeros)},
               {name});
  Set(dequantize, "axis", axis);
  return name;
}

std::string WeightWriter::Expanded(const std::string& name, const std::string& levels,
                                   const std::string& scales) {
  const std::string widened = graph_.Derive(name, "float");
  GraphProto& graph = *model_.proto.mutable_graph();
  Set(*graph.add_node() = MakeNode("Cast", {levels}, {widened}), "to",
      ToOnnxType(DataType::kFloat32));
  *graph.add_node() = MakeNode("Mul", {widened, scales}, {name});
  return name;
}

std::string WeightWriter::Matrix(const Node& node, bool by_columns) {
  const std::string& owner = graph_.output(node).name;
  if (!node.has_levels()) return Constant(owner, "weight", Arranged(node, node.weight, by_columns));
  const Tensor levels = Arranged(node, LevelsAsBytes(node), by_columns);
  const int axis = by_columns ? 1 : 0;
  if (node.int8()) return Dequantized(node, "weight", levels, RowScales(node), axis);

  // Runtimes fold a Cast and a Mul as they load. They would run a DequantizeLinear every time.
  const std::string name = graph_.Derive(owner, "weight");
  Dims along_rows(levels.rank(), 1);
  along_rows[axis] = node.rows();
  const std::string stored = Constant(name, "levels", levels);
  return Expanded(name, stored,
                  Constant(name, "scales", FloatList(RowScales(node)).Reshaped(along_rows)));
}

// A small table is expanded once, as the model loads. Of a large one, only the rows in use are.
std::string WeightWriter::TableRows(const Node& node, const std::string& indices) {
  const std::string& owner = graph_.output(node).name;
  const auto gather = [&](const std::string& table, std::string_view role) {
    const std::string rows = graph_.Derive(owner, role);
    *model_.proto.mutable_graph()->add_node() = MakeNode("Gather", {table, indices}, {rows});
    return rows;
  };
  if (node.weight.size() < kLeastWeightsOfLargeTable || node.columns() < kLeastColumnsOfLargeTable)
    return gather(Matrix(node), "result");
  const Tensor scales = FloatList(RowScales(node)).Reshaped({node.rows(), 1});
  const std::string rows = gather(Constant(owner, "levels", LevelsAsBytes(node)), "rows");
  const std::string steps = gather(Constant(owner, "scales", scales), "steps");
  return Expanded(graph_.Derive(owner, "result"), rows, steps);
}

std::string WeightWriter::IntegerBias(const Node& node) {
  const std::vector<float> scales = RowScales(node, graph_.input(node).params.scale);
  const Tensor levels(DataType::kInt32, {node.rows()});
  for (int64_t row = 0; row < node.rows(); ++row) {
    const double level = std::nearbyint(node.fitted_bias.At(row) / scales[row]);
    levels.data<int32_t>()[row] =
        std::isnan(level) ? 0
                          : static_cast<int32_t>(std::clamp<double>(level, INT32_MIN, INT32_MAX));
  }
  return Dequantized(node, "bias", levels, scales, 0);
}

}  // namespace quantscope::convert::onnx
