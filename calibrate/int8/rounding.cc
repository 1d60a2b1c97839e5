#include "calibrate/int8/rounding.h"

#include <oneapi/dnnl/dnnl.h>

#include "calibrate/int8/aten.h"
#include "calibrate/int8/engine.h"
#include "calibrate/parallel.h"
#include "quant/fail.h"

namespace quantscope::int8 {
namespace {

constexpr int64_t kBlockColumns = 288;  // 32 channels of a 3x3 kernel.
constexpr int64_t kTileRows = 128;      // Rows are independent, and are shared out in tiles.
constexpr int64_t kPanelColumns = 16;   // Between two matrix products in the rounding loop.

// Rows from one image are alike, so samples prove less than their number suggests. Both figures
// were chosen on held-out data.
constexpr double kDamping = 10;       // Times the columns for each sample.
constexpr double kRepairShare = 0.7;  // Of the error that arrives from earlier layers.

// result += factor * a * b. Each operand is a matrix or its transpose, with any row stride.
void MultiplyAdd(const at::Tensor& a, const at::Tensor& b, float factor, const at::Tensor& result) {
  if (a.size(1) == 0) return;
  const auto plain = [](const at::Tensor& m) {
    return m.stride(1) == 1 && m.stride(0) >= m.size(1);
  };
  const auto form = [&](const at::Tensor& m) { return plain(m) ? 'N' : 'T'; };
  const auto stride = [&](const at::Tensor& m) { return plain(m) ? m.stride(0) : m.stride(1); };
  if (dnnl_sgemm(form(a), form(b), a.size(0), b.size(1), a.size(1), factor, a.data_ptr<float>(),
                 stride(a), b.data_ptr<float>(), stride(b), 1, result.data_ptr<float>(),
                 result.stride(0)) != dnnl_success) {
    Fail("oneDNN could not multiply {}x{} by {}x{}", a.size(0), a.size(1), b.size(0), b.size(1));
  }
}

at::Tensor Product(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor result = at::zeros({a.size(0), b.size(1)});
  MultiplyAdd(a, b, 1, result);
  return result;
}

struct Block {
  int64_t first = 0;
  at::Tensor inputs;
  at::Tensor order;  // By rising variance: the strongest columns are rounded first.
  at::Tensor upper;  // U, in that order.
};

// Few samples show correlations that are not there, so they are trusted in proportion.
Block Factorize(const at::Tensor& inputs, int64_t first, int64_t width,
                const at::Tensor& mean_power) {
  Block block{first, inputs.slice(1, first, first + width)};
  const at::Tensor gram = Product(block.inputs.t(), block.inputs);
  const double doubt = 1e-3 + kDamping * inputs.size(1) / inputs.size(0);
  gram.diagonal().add_(doubt * (gram.diagonal() + mean_power) / 2);
  block.order = std::get<1>(gram.diagonal().sort(/*stable=*/true, 0, /*descending=*/false));
  const at::Tensor sorted = gram.index_select(0, block.order).index_select(1, block.order);
  block.upper = at::linalg_cholesky(sorted).t().contiguous();
  return block;
}

// Some rows of the layer, held column by column so that each step works on contiguous values.
class Tile {
 public:
  Tile(const RoundingProblem& problem, int64_t first, int64_t last)
      : grid_(problem.grid.subspan(first, last - first)),
        partners_(problem.partners),
        weight_(problem.weight.slice(0, first, last).t().contiguous()),
        residual_(problem.targets.slice(1, first, last).clone(at::MemoryFormat::Contiguous)),
        levels_(at::zeros_like(weight_, at::kShort)) {
    residual_ -= residual_.mean(0);
    const at::Tensor reached = Product(problem.inputs, weight_);
    const at::Tensor power = reached.square().sum(0);
    const auto gain = [](const at::Tensor& ratio) {
      return ratio.nan_to_num(1, 1, 1).clamp(0.8, 1.25);
    };
    // Rounding and least squares both shrink a signal slightly, which compounds through the Relus
    // of a deep net. So each row first gets back its float variance, and only the rest is fitted.
    weight_ = weight_ * gain((residual_.square().sum(0) / power).sqrt());
    residual_.addcmul_(reached, gain((residual_ * reached).sum(0) / power), -1).mul_(kRepairShare);
  }

  void Round(const Block& block) {
    const int64_t width = block.order.numel();
    const at::Tensor slopes = Product(block.inputs.t(), residual_).index_select(0, block.order);
    const at::Tensor z =
        std::get<0>(at::triangular_solve(slopes, block.upper, /*upper=*/true, /*transpose=*/true))
            .contiguous();
    const at::Tensor changes = at::empty_like(z);
    for (int64_t end = width; end > 0; end -= kPanelColumns) {
      const int64_t begin = std::max<int64_t>(end - kPanelColumns, 0);
      MultiplyAdd(block.upper.slice(0, begin, end).slice(1, end), changes.slice(0, end), -1,
                  z.slice(0, begin, end));
      RoundPanel(block, begin, end, z.data_ptr<float>(), changes.data_ptr<float>());
    }
    MultiplyAdd(block.inputs, at::empty_like(changes).index_copy_(0, block.order, changes), -1,
                residual_);
  }

  at::Tensor levels() const { return levels_.t(); }

 private:
  void RoundPanel(const Block& block, int64_t begin, int64_t end, float* z, float* changes) {
    const auto upper = block.upper.accessor<float, 2>();
    const int64_t rows = std::ssize(grid_);
    for (int64_t step = end - 1; step >= begin; --step) {
      float* change = changes + step * rows;
      RoundColumn(block.first + block.order.data_ptr<int64_t>()[step], z + step * rows,
                  1 / upper[step][step], change);
      for (int64_t later = begin; later < step; ++later) {
        const float coupling = upper[later][step];
        float* rest = z + later * rows;
#pragma omp simd
        for (int64_t row = 0; row < rows; ++row) rest[row] -= coupling * change[row];
      }
    }
  }

  void RoundColumn(int64_t column, const float* z, float gain, float* change) {
    const int64_t rows = std::ssize(grid_);
    const float* weight = weight_.data_ptr<float>() + column * rows;
    int16_t* level = levels_.data_ptr<int16_t>() + column * rows;
    // A partner that is not rounded yet is still 0, and will make room in its turn.
    const bool paired = !partners_.empty() && partners_[column] != kNone;
    const int16_t* partner =
        paired ? levels_.data_ptr<int16_t>() + partners_[column] * rows : nullptr;
    for (int64_t row = 0; row < rows; ++row) {
      const WeightGrid::Row& grid = grid_[row];
      int low = column == grid.high_column ? grid.high : grid.low;
      int high = column == grid.low_column ? grid.low : grid.high;
      if (paired) {
        low = std::max(low, -kPairLimit - partner[row]);
        high = std::min(high, kPairLimit - partner[row]);
      }
      const float ideal = (weight[row] + gain * z[row]) / grid.scale;
      level[row] =
          static_cast<int16_t>(std::rint(std::max<float>(low, std::min<float>(high, ideal))));
      change[row] = grid.scale * level[row] - weight[row];
    }
  }

  std::span<const WeightGrid::Row> grid_;
  std::span<const int64_t> partners_;
  at::Tensor weight_;
  at::Tensor residual_;  // What the rows still miss of their targets.
  at::Tensor levels_;
};

}  // namespace

RoundedLayer RoundWeights(const RoundingProblem& problem) {
  const int64_t samples = problem.inputs.size(0);
  const int64_t columns = problem.inputs.size(1);
  const int64_t rows = problem.weight.size(0);
  const at::Tensor mean_input = problem.inputs.mean(0);
  problem.inputs.sub_(mean_input);
  const at::Tensor flat = problem.inputs.flatten();
  const at::Tensor mean_power = (flat.dot(flat) / columns).clamp_min(1e-30);

  std::vector<Block> blocks((columns + kBlockColumns - 1) / kBlockColumns);
  ParallelFor(blocks.size(), [&](size_t index) {
    blocks[index] = Factorize(problem.inputs, index * kBlockColumns, kBlockColumns, mean_power);
  });
  RoundedLayer layer{at::empty({rows, columns}, at::kShort), at::empty(rows)};
  ParallelFor((rows + kTileRows - 1) / kTileRows, [&](size_t index) {
    const int64_t first = index * kTileRows;
    const int64_t last = std::min(first + kTileRows, rows);
    Tile tile(problem, first, last);
    for (const Block& block : blocks) tile.Round(block);
    layer.levels.slice(0, first, last).copy_(tile.levels());
    const at::Tensor sums = tile.levels().to(at::kFloat).mv(mean_input);
    for (int64_t row = first; row < last; ++row) {
      layer.bias.data_ptr<float>()[row] =
          -problem.grid[row].scale * sums.data_ptr<float>()[row - first];
    }
  });
  // The bias takes up the mean error, as far as the samples pin it down.
  layer.bias =
      at::lerp(problem.bias, layer.bias + problem.targets.mean(0), samples / (samples + 2.0));
  return layer;
}

}  // namespace quantscope::int8
