#include "convert/passes/weight_grids.h"

#include <array>

#include "convert/passes/noise.h"

namespace quantscope::convert {
namespace {

// Engines hold the bias in 32 bits, at the product of the two scales. One bit is left for the sum.
constexpr double kLargestBiasLevel = 0x1p30;

int64_t RowsPerScale(const Node& node, const WeightRule& rule) {
  if (rule.scales == WeightRule::Scales::kPerRow) return 1;
  return rule.scales == WeightRule::Scales::kPerGroup ? node.rows() / node.window.groups
                                                      : node.rows();
}

class GridBuilder {
 public:
  // `least_scales` has one for each row.
  GridBuilder(const Node& node, const Importance& importance, Array least_scales)
      : node_(node),
        weights_(WeightsOf(node)),
        importance_(importance),
        totals_(importance.RowTotals()),
        least_scales_(std::move(least_scales)) {}

  WeightGrid Build(const WeightRule& rule) const {
    WeightGrid grid{rule};
    const int64_t count = RowsPerScale(node_, rule);
    for (int64_t first = 0; first < node_.rows(); first += count) {
      rule.spans_extremes ? SpanExtremes(first, count, grid) : ChooseScale(first, count, grid);
    }
    return grid;
  }

 private:
  // Tries each clipping point on a histogram of how far the weights, or their pairs, reach.
  void ChooseScale(int64_t first, int64_t count, WeightGrid& grid) const {
    const std::vector<int64_t>& partners = grid.rule.partners;
    Matrix reaches = weights_.middleRows(first, count).cwiseAbs();
    for (int64_t row = 0; row < count; ++row) {
      const float* weight = weights_.row(first + row).data();
      for (int64_t column = 0; column < std::ssize(partners); ++column) {
        if (partners[column] <= column) continue;
        reaches(row, column) =
            std::max(reaches(row, column), std::abs(weight[column] + weight[partners[column]]));
      }
    }
    constexpr int kBins = 128;
    const double least =
        std::max<double>(least_scales_.segment(first, count).maxCoeff(), grid.rule.least_scale);
    const double width = std::max<double>(reaches.maxCoeff(), least) / kBins;
    const auto to_bin = static_cast<float>(1 / width);
    std::array<double, kBins + 1> mass{};
    for (int64_t row = 0; row < count; ++row) {
      const float* power =
          importance_.columns.row((first + row) * importance_.columns.rows() / node_.rows()).data();
      const double matters = importance_.rows[first + row];
      for (int64_t column = 0; column < reaches.cols(); ++column) {
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): no reach is negative, and lround is slow.
        mass[static_cast<int>(reaches(row, column) * to_bin + 0.5F)] += matters * power[column];
      }
    }

    const int top = grid.rule.largest_level();
    const double total = totals_.segment(first, count).sum();
    double best_scale = 0;
    double least_noise = kInfinity;
    double beyond = 0;  // The mass above the clipping point, and its first two moments about it.
    double distance = 0;
    double clipping = 0;
    // Layers that share a matrix must all round it alike, whatever their data, so they never clip.
    for (int clip = kBins; clip > (node_.tied ? kBins - 1 : 0); --clip) {
      const double scale = std::max(clip * width / top, least);
      const double noise = total * WeightNoiseVariance(scale) + clipping * width * width;
      if (noise < least_noise || best_scale == 0)
        std::tie(least_noise, best_scale) = std::pair(noise, scale);
      beyond += mass[clip];
      clipping += 2 * distance + beyond;
      distance += beyond;
    }
    grid.rows.resize(first + count, {UsableScale(best_scale), -top, top});
    grid.noise += least_noise;
  }

  // The grid that the engine will recover from weights that keep their extremes.
  void SpanExtremes(int64_t first, int64_t count, WeightGrid& grid) const {
    Eigen::Index low_row = 0, low_column = 0, high_row = 0, high_column = 0;
    const float low =
        std::min(weights_.middleRows(first, count).minCoeff(&low_row, &low_column), 0.0F);
    const float high =
        std::max(weights_.middleRows(first, count).maxCoeff(&high_row, &high_column), 0.0F);
    const int steps = (1 << grid.rule.bits) - 1;
    const float scale = std::max((high - low) / steps, grid.rule.least_scale);
    const int lowest = high > low ? static_cast<int>(std::lround(steps * (low / (high - low)))) : 0;
    grid.rows.resize(first + count, {scale, lowest, lowest + steps});
    grid.noise += totals_.segment(first, count).sum() * WeightNoiseVariance(scale);
    if (scale < least_scales_.segment(first, count).maxCoeff()) grid.noise = kInfinity;
    if (scale == grid.rule.least_scale) return;
    if (low < 0) grid.rows[first + low_row].low_column = low_column;
    if (high > 0) grid.rows[first + high_row].high_column = high_column;
  }

  const Node& node_;
  const Eigen::Map<Matrix> weights_;
  const Importance& importance_;
  const Array totals_;
  const Array least_scales_;
};

// Which rows will be looked up is not known, so each keeps its extremes and all count alike.
WeightGrid TableGrid(const Node& node, const ValueStatistics& output) {
  const Array steps = WeightsOf(node).cwiseAbs().rowwise().maxCoeff() / INT8_MAX;
  WeightGrid grid;
  for (const float step : steps) grid.rows.push_back({UsableScale(step), -INT8_MAX, INT8_MAX});
  // An output that adds up several rows has that much more power, and as much more noise.
  const double power = std::max<double>(AsArray(node.weight).square().mean(), 1e-30);
  const double rows_added = std::max((output.variance + output.mean.square()).mean() / power, 1.0);
  grid.noise = output.sensitivity.sum() * steps.square().mean() * RoundingVariance(1) * rows_added;
  return grid;
}

}  // namespace

WeightGrid ChooseGrid(const Graph& graph, const Node& node, const Statistics& statistics,
                      const Target& target) {
  const Importance importance(graph, node, statistics);
  const Array least_scales =
      AsArray(node.bias).abs() / (graph.input(node).params.scale * kLargestBiasLevel);
  const GridBuilder builder(node, importance, least_scales.max(1e-30F));
  std::optional<WeightGrid> best;
  for (const WeightRule& rule : target.WeightRulesFor(graph, node)) {
    WeightGrid grid = builder.Build(rule);
    if (!best || (grid.noise < best->noise && !node.tied)) best = std::move(grid);
  }
  return *best;
}

WeightGrid ChooseStorageGrid(const Graph& graph, const Node& node, const Statistics& statistics) {
  if (node.kind == Kind::kLookup) return TableGrid(node, statistics[node.outputs[0]]);
  const Importance importance(graph, node, statistics);
  return GridBuilder(node, importance, Array::Constant(node.rows(), 1e-30F)).Build({});
}

}  // namespace quantscope::convert
