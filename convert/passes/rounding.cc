#include "convert/passes/rounding.h"

#include <Eigen/Cholesky>
#include <numeric>

#include "convert/parallel.h"

namespace quantscope::convert {
namespace {

constexpr int64_t kBlockColumns = 288;  // 32 channels of a 3x3 kernel.
constexpr int64_t kTileRows = 128;      // Rows are independent, and are shared out in tiles.
constexpr int64_t kPanelColumns = 16;   // Between two matrix products in the loops below.

// Positions in one image are alike, so samples prove less than their number suggests. These figures
// were chosen by the SQNR of image classifiers on held-out photos.
constexpr float kDamping = 10;        // Times the columns for each sample.
constexpr float kRepairShare = 0.7F;  // Of the error that arrives from earlier layers.
constexpr float kLargestGain = 1.25F;

// `partner` is the level that this one is added to, which is 0 if that is not rounded yet.
int16_t NearestLevel(float weight, const WeightGrid::Row& grid, int64_t column, int pair_limit,
                     int partner) {
  const int low =
      std::max(column == grid.high_column ? grid.high : grid.low, -pair_limit - partner);
  const int high = std::min(column == grid.low_column ? grid.low : grid.high, pair_limit - partner);
  const float level = std::max<float>(low, std::min<float>(high, weight / grid.scale));
  return static_cast<int16_t>(level + std::copysign(0.5F, level));
}

int64_t PartnerOf(const WeightRule& rule, int64_t column) {
  return rule.partners.empty() ? kNone : rule.partners[column];
}

struct Block {
  int64_t first = 0;
  std::vector<int64_t> order;  // By rising variance: the strongest columns are rounded first.
  Matrix upper;                // U, in that order.
};

// Few samples show correlations that are not there, so they are trusted in proportion.
Block Factorize(const Eigen::Ref<Matrix>& inputs, int64_t first, float mean_power) {
  const auto own = inputs.middleRows(first, std::min(kBlockColumns, inputs.rows() - first));
  Matrix gram = Multiply(own, own.transpose());
  const float doubt = 1e-3F + kDamping * inputs.rows() / inputs.cols();
  gram.diagonal().array() += doubt * (gram.diagonal().array() + mean_power) / 2;
  Block block{first, std::vector<int64_t>(own.rows())};
  std::iota(block.order.begin(), block.order.end(), 0);
  std::ranges::stable_sort(block.order, {}, [&](int64_t column) { return gram(column, column); });
  block.upper = Eigen::MatrixXf(gram(block.order, block.order)).llt().matrixU();
  return block;
}

// Some rows of the layer, held column by column so that each step works on contiguous values.
class Tile {
 public:
  Tile(RoundingProblem& problem, int64_t first, int64_t rows)
      : inputs_(problem.inputs),
        grid_(problem.grid.subspan(first, rows)),
        rule_(problem.rule),
        weight_(problem.weight.middleRows(first, rows).transpose()),
        residual_(problem.targets.middleRows(first, rows)),
        levels_(LevelMatrix::Zero(weight_.rows(), rows)) {
    const Matrix reached = Multiply(weight_.transpose(), inputs_);
    const auto gain = [](float ratio) {
      return std::isfinite(ratio) ? std::clamp(ratio, 1 / kLargestGain, kLargestGain) : 1;
    };
    // Rounding and least squares both shrink a signal slightly, which compounds through the Relus
    // of a deep net. So each row first gets back its float variance, and only the rest is fitted.
    for (int64_t row = 0; row < rows; ++row) {
      const float power = reached.row(row).squaredNorm();
      weight_.col(row) *= gain(std::sqrt(residual_.row(row).squaredNorm() / power));
      const float fit = gain(residual_.row(row).dot(reached.row(row)) / power);
      residual_.row(row) = kRepairShare * (residual_.row(row) - fit * reached.row(row));
    }
  }

  void Round(const Block& block) {
    const int64_t width = block.upper.rows();
    const auto inputs = inputs_.middleRows(block.first, width);
    Matrix z = Multiply(inputs, residual_.transpose())(block.order, Eigen::placeholders::all);
    block.upper.transpose().triangularView<Eigen::Lower>().solveInPlace(z);
    Matrix changes(width, z.cols());
    for (int64_t end = width; end > 0; end -= kPanelColumns) {
      const int64_t begin = std::max<int64_t>(end - kPanelColumns, 0);
      MultiplyAdd(block.upper.block(begin, end, end - begin, width - end),
                  changes.bottomRows(width - end), -1, z.middleRows(begin, end - begin));
      for (int64_t step = end - 1; step >= begin; --step) {
        RoundColumn(block.first + block.order[step], z.row(step).data(),
                    1 / block.upper(step, step), changes.row(step).data());
        for (int64_t later = begin; later < step; ++later)
          z.row(later) -= block.upper(later, step) * changes.row(step);
      }
    }
    if (block.first + width == inputs_.rows()) return;
    z(block.order, Eigen::placeholders::all) = changes;
    MultiplyAdd(z.transpose(), inputs, -1, residual_);
  }

  const LevelMatrix& levels() const { return levels_; }

 private:
  void RoundColumn(int64_t column, const float* z, float gain, float* change) {
    const int64_t partner = PartnerOf(rule_, column);
    for (int64_t row = 0; row < levels_.cols(); ++row) {
      const float weight = weight_(column, row);
      levels_(column, row) = NearestLevel(weight + gain * z[row], grid_[row], column,
                                          partner == kNone ? INT16_MAX : rule_.pair_limit,
                                          partner == kNone ? 0 : levels_(partner, row));
      change[row] = grid_[row].scale * levels_(column, row) - weight;
    }
  }

  const Eigen::Ref<Matrix>& inputs_;
  std::span<const WeightGrid::Row> grid_;
  const WeightRule& rule_;
  Matrix weight_;
  Eigen::Ref<Matrix> residual_;  // What the rows still miss of their targets.
  LevelMatrix levels_;
};

LevelMatrix RoundWithCompensation(RoundingProblem& problem) {
  const int64_t rows = problem.weight.rows();
  const int64_t columns = problem.weight.cols();
  const float mean_power = std::max(problem.inputs.squaredNorm() / columns, 1e-30F);
  std::vector<Block> blocks((columns + kBlockColumns - 1) / kBlockColumns);
  ParallelFor(blocks.size(), [&](size_t index) {
    blocks[index] = Factorize(problem.inputs, index * kBlockColumns, mean_power);
  });
  LevelMatrix levels(rows, columns);
  ParallelFor((rows + kTileRows - 1) / kTileRows, [&](size_t index) {
    const int64_t first = index * kTileRows;
    const int64_t count = std::min(kTileRows, rows - first);
    Tile tile(problem, first, count);
    for (const Block& block : blocks) tile.Round(block);
    levels.middleRows(first, count) = tile.levels().transpose();
  });
  return levels;
}

}  // namespace

LevelMatrix RoundToNearest(const Eigen::Ref<const Matrix>& weight,
                           std::span<const WeightGrid::Row> grid, const WeightRule& rule) {
  LevelMatrix levels = LevelMatrix::Zero(weight.rows(), weight.cols());
  for (int64_t row = 0; row < weight.rows(); ++row) {
    for (int64_t column = 0; column < weight.cols(); ++column) {
      const int64_t partner = PartnerOf(rule, column);
      levels(row, column) = NearestLevel(weight(row, column), grid[row], column,
                                         partner == kNone ? INT16_MAX : rule.pair_limit,
                                         partner == kNone ? 0 : levels(row, partner));
    }
  }
  return levels;
}

RoundedLayer RoundWeights(RoundingProblem problem) {
  const Eigen::VectorXf mean_input = problem.inputs.rowwise().mean();
  const Eigen::VectorXf mean_target = problem.targets.rowwise().mean();
  problem.inputs.colwise() -= mean_input;
  problem.targets.colwise() -= mean_target;
  RoundedLayer layer{problem.compensates
                         ? RoundWithCompensation(problem)
                         : RoundToNearest(problem.weight, problem.grid, problem.rule),
                     problem.bias};
  // The bias takes up the mean error, as far as the samples pin it down.
  const float trust = problem.inputs.cols() / (problem.inputs.cols() + 2.0F);
  for (int64_t row = 0; row < layer.bias.size(); ++row) {
    const float mean =
        problem.grid[row].scale * layer.levels.row(row).cast<float>().dot(mean_input);
    layer.bias[row] += trust * (mean_target[row] - mean - layer.bias[row]);
  }
  return layer;
}

}  // namespace quantscope::convert
