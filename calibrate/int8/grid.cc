#include "calibrate/int8/grid.h"

#include <array>

#include "calibrate/int8/aten.h"
#include "calibrate/int8/engine.h"
#include "calibrate/int8/layout.h"

namespace quantscope::int8 {
namespace {

// An error e in weight (r, c) costs e^2 rows[r] columns[group of r][c].
struct Importance {
  at::Tensor rows;
  at::Tensor columns;

  at::Tensor RowTotals() const {
    return (rows.view({columns.size(0), -1}) * columns.sum(1, /*keepdim=*/true)).flatten();
  }
};

// A sensitivity from a few samples can be zero by chance.
at::Tensor Smoothed(const at::Tensor& by_channel) {
  return 0.9 * by_channel + 0.1 * by_channel.mean();
}

// Tries each clipping point on a histogram of how far the weights, or their pairs, reach.
WeightGrid OneScale(const Graph& graph, const Node& node, const Importance& importance,
                    bool limit_pairs, double least_scale) {
  const auto weights = node.weight.accessor<float, 2>();
  const auto rows = importance.rows.accessor<float, 1>();
  const auto columns = importance.columns.accessor<float, 2>();
  const std::vector<int64_t> partners = Partners(graph, node);
  const int64_t group_size = weights.size(0) / columns.size(0);
  const auto [lowest, highest] = at::_aminmax(node.weight);
  const double peak = std::max({-lowest.item<double>(), highest.item<double>(), least_scale});

  constexpr int kBins = 256;
  const double bin_width = 2 * peak / (kBins - 1);
  const auto to_bin = static_cast<float>(1 / bin_width);
  std::array<double, kBins + 1> mass{};
  for (int64_t row = 0; row < weights.size(0); ++row) {
    const float* weight = weights[row].data();
    const float* power = columns[row / group_size].data();
    for (int64_t column = 0; column < weights.size(1); ++column) {
      float reach = std::abs(weight[column]);
      if (limit_pairs && partners[column] > column) {
        reach = std::max(reach, std::abs(weight[column] + weight[partners[column]]));
      }
      mass[static_cast<int>(reach * to_bin) + 1] += rows[row] * power[column];
    }
  }

  const double total = importance.RowTotals().sum().item<double>();
  WeightGrid best{.limit_pairs = limit_pairs, .noise = Interval::kInfinity};
  double best_scale = 2 * peak / kLargestLevel;
  for (int clip = kBins; clip > 0; --clip) {
    const double scale = std::max(clip * bin_width / kLargestLevel, least_scale);
    double noise = total * WeightNoiseVariance(scale);
    for (int bin = clip + 1; bin <= kBins; ++bin) {
      noise += mass[bin] * std::pow((bin - clip - 0.5) * bin_width, 2);
    }
    if (noise < best.noise) std::tie(best.noise, best_scale) = std::pair(noise, scale);
  }
  best.rows.assign(weights.size(0), {UsableScale(best_scale), -kLargestLevel, kLargestLevel});
  return best;
}

// The grids that the engine will recover from weights that keep each group's extremes.
WeightGrid ScalePerGroup(const Node& node, int64_t groups, const Importance& importance, int bits) {
  const at::Tensor grouped = node.weight.view({groups, -1});
  const auto [lows, low_indices] = grouped.min(1);
  const auto [highs, high_indices] = grouped.max(1);
  const int64_t group_size = node.weight.size(0) / groups;
  const int64_t columns = node.weight.size(1);
  const int steps = (1 << bits) - 1;

  WeightGrid choice{.per_group = true, .bits = bits};
  std::vector<WeightGrid::Row>& rows = choice.rows;
  for (int64_t group = 0; group < groups; ++group) {
    const float low = std::min(lows.data_ptr<float>()[group], 0.0F);
    const float high = std::max(highs.data_ptr<float>()[group], 0.0F);
    const float scale = std::max((high - low) / steps, kLeastScale);
    const int lowest = high > low ? static_cast<int>(std::lround(steps * (low / (high - low)))) : 0;
    rows.resize(rows.size() + group_size, {scale, lowest, lowest + steps});
    if (scale == kLeastScale) continue;
    const auto row_of = [&](int64_t index) { return &rows[group * group_size + index / columns]; };
    const int64_t low_index = low_indices.data_ptr<int64_t>()[group];
    const int64_t high_index = high_indices.data_ptr<int64_t>()[group];
    if (low < 0) row_of(low_index)->low_column = low_index % columns;
    if (high > 0) row_of(high_index)->high_column = high_index % columns;
  }
  const at::Tensor totals = importance.RowTotals();
  for (size_t row = 0; row < rows.size(); ++row) {
    choice.noise += totals.data_ptr<float>()[row] * WeightNoiseVariance(rows[row].scale);
  }
  return choice;
}

}  // namespace

std::vector<int64_t> Partners(const Graph& graph, const Node& node) {
  const std::vector<int64_t> arranged = ArrangedColumns(graph, node);
  std::vector<int64_t> partners(arranged.size(), kNone);
  for (size_t position = 0; position + 1 < arranged.size(); position += 2) {
    partners[arranged[position]] = arranged[position + 1];
    partners[arranged[position + 1]] = arranged[position];
  }
  return partners;
}

WeightGrid ChooseGrid(const Graph& graph, const Node& node, const std::vector<Channels>& channels,
                      const QuantParams& input, bool vnni_only) {
  const Importance importance{
      Smoothed(channels[node.outputs[0]].sensitivity),
      SpreadOverColumns(graph, node, Smoothed(channels[node.inputs[0]].mean_square))};
  const bool saturates =
      !vnni_only || (node.kind == Kind::kConv && KernelFor(graph, node) == ConvKernel::kDepthwise);
  // The engine holds the bias in 32 bits, at the product of the two scales.
  const double least_scale =
      std::max(node.bias.abs().max().item<double>() / input.scale * 0x1p-30, 1e-30);

  WeightGrid choice = OneScale(graph, node, importance, saturates, least_scale);
  const int64_t groups = node.kind == Kind::kFC ? node.weight.size(0) : node.window.groups;
  if (groups == 1) return choice;
  WeightGrid other = ScalePerGroup(node, groups, importance, saturates ? 7 : 8);
  for (size_t row = 0; row < other.rows.size(); ++row) {
    const double bias = node.bias.data_ptr<float>()[row];
    if (std::abs(bias) / input.scale > 0x1p30 * other.rows[row].scale) return choice;
  }
  return other.noise < choice.noise ? other : choice;
}

}  // namespace quantscope::int8
