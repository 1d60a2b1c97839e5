#include "convert/passes/fit.h"

#include <deque>
#include <mutex>
#include <random>

#include "convert/evaluation.h"
#include "convert/graph/convolution.h"
#include "convert/parallel.h"
#include "convert/passes/rounding.h"

namespace quantscope::convert {
namespace {

// How many patches a layer is fitted on. More did not help image classifiers on held-out photos.
constexpr double kLeastPatches = 6144;
constexpr double kPatchesPerColumn = 6;
constexpr double kMostValues = 16e6;  // In the patches of one layer, and in its results.

// One from each of equal stretches, at random so as not to fall in step with an image's width.
std::vector<int64_t> SpreadPositions(int64_t count, int64_t quota, uint64_t seed) {
  std::mt19937 random(seed);
  std::vector<int64_t> positions(std::min(count, quota));
  for (int64_t i = 0, n = std::ssize(positions); i < n; ++i) {
    const int64_t first = i * count / n;
    positions[i] = first + static_cast<int64_t>(random()) % ((i + 1) * count / n - first);
  }
  return positions;
}

Eigen::Map<LevelMatrix> NewLevels(Node& node) {
  node.levels = Tensor(DataType::kInt16, node.weight.dims());
  return {node.levels.data<int16_t>(), node.rows(), node.columns()};
}

class Fitter {
 public:
  Fitter(Graph& graph, const Runtime& runtime, std::span<const Batch> batches)
      : graph_(graph),
        uses_(graph),
        runtime_(runtime),
        inputs_(batches.size()),
        before_rounding_(graph.values.size()),
        counting_(graph.values.size()) {
    for (const Batch& batch : batches) {
      exact_.emplace_back(graph, runtime, batch);
      rounded_.emplace_back(graph, runtime, batch);
    }
  }

  // Between two layers each batch goes on by itself, so that what passes there is held only
  // briefly.
  std::vector<Histogram> Run() && {
    size_t end = graph_.nodes.size();
    while (end > 0 && graph_.nodes[end - 1].precision == Precision::kFloat) --end;
    std::optional<Node> fitted;
    for (size_t first = 0, next = 0; first <= end; first = ++next) {
      for (; next < end && !IsFitted(graph_.nodes[next]); ++next) {
        Node& table = graph_.nodes[next];
        if (table.has_levels())
          NewLevels(table) = RoundToNearest(WeightsOf(table), table.grid.rows, {});
      }
      std::vector<Node> between;
      for (size_t index = first; index < next; ++index)
        between.push_back(AsRounded(graph_.nodes[index]));
      ForEachBatch([&](size_t batch) {
        if (fitted) RunRounded(*fitted, std::move(inputs_[batch]), rounded_[batch]);
        for (const Node& node : between)
          RunRounded(node, RoundedInputs(node, rounded_[batch]), rounded_[batch]);
        if (next == end) return;
        for (size_t index = first; index < next; ++index) {
          exact_[batch].Run(graph_.nodes[index]);
          exact_[batch].Release(graph_.nodes[index]);
        }
        inputs_[batch] = RoundedInputs(graph_.nodes[next], rounded_[batch]);
      });
      if (next == end) break;
      FitLayer(graph_.nodes[next], next);
      fitted = AsRounded(graph_.nodes[next]);
    }
    return std::move(before_rounding_);
  }

 private:
  static bool IsFitted(const Node& node) { return node.has_levels() && node.has_matrix(); }

  static Node AsRounded(Node node) {
    if (!node.has_levels()) return node;
    node.weight = RoundedWeights(node);
    node.bias = node.fitted_bias;
    return node;
  }

  void ForEachBatch(const std::function<void(size_t)>& body) const {
    ParallelFor(inputs_.size(), body);
  }

  // A value with several int8 readers is counted for each, which leaves the shares as they are.
  Tensor RoundAndCount(ValueId value, const Tensor& tensor) {
    {
      const std::scoped_lock lock(counting_[value]);
      before_rounding_[value].Add(tensor.floats());
    }
    return Rounded(tensor, graph_.values[value].params);
  }

  std::vector<Tensor> RoundedInputs(const Node& node, Evaluation& evaluation) {
    std::vector<Tensor> inputs = evaluation.InputsOf(node);
    evaluation.Release(node);
    for (size_t index = 0; index < inputs.size() && node.int8(); ++index) {
      if (IsWrittenInInt8(graph_, uses_, node.inputs[index])) continue;
      inputs[index] = RoundAndCount(node.inputs[index], inputs[index]);
    }
    return inputs;
  }

  void RunRounded(const Node& node, std::vector<Tensor> inputs, Evaluation& evaluation) {
    if (node.kind == Kind::kLookup) inputs[0] = node.weight;
    std::vector<Tensor> results = Compute(runtime_, node, inputs);
    if (WritesInt8(graph_, uses_, node)) results[0] = RoundAndCount(node.outputs[0], results[0]);
    evaluation.Store(node, std::move(results));
  }

  void FitLayer(Node& node, size_t index) {
    const int64_t groups = node.window.groups;
    const double wanted = std::min(std::max(kLeastPatches, kPatchesPerColumn * node.columns()),
                                   kMostValues / std::max(groups * node.columns(), node.rows()));
    const auto quota = static_cast<int64_t>(std::ceil(wanted / inputs_.size()));
    std::vector<std::vector<int64_t>> positions;
    std::vector<int64_t> firsts{0};
    for (size_t batch = 0; batch < inputs_.size(); ++batch) {
      // An operator whose output size depends on the values may have let the two nets drift apart.
      const Tensor& input = inputs_[batch][0];
      const bool alike = input.dims() == exact_[batch][node.inputs[0]].dims();
      positions.push_back(
          SpreadPositions(alike ? CountPatches(node, input) : 0, quota, index * 65537 + batch));
      firsts.push_back(firsts.back() + std::ssize(positions.back()));
    }
    Matrix patches(groups * node.columns(), firsts.back());
    Matrix targets(node.rows(), firsts.back());
    ForEachBatch([&](size_t batch) {
      const int64_t count = std::ssize(positions[batch]);
      std::vector<Tensor> results = Compute(runtime_, node, exact_[batch].InputsOf(node));
      CopyPatches(node, inputs_[batch][0], positions[batch],
                  patches.middleCols(firsts[batch], count));
      CopyResults(results[0], graph_.output(node).channel_axis, positions[batch],
                  targets.middleCols(firsts[batch], count));
      exact_[batch].Store(node, std::move(results));
      exact_[batch].Release(node);
    });

    auto levels = NewLevels(node);
    node.fitted_bias = node.bias.Clone();
    if (patches.size() == 0) {
      levels = RoundToNearest(WeightsOf(node), node.grid.rows, node.grid.rule);
      return;
    }
    const int64_t rows = node.rows() / groups;
    ParallelFor(groups, [&](size_t group) {
      const int64_t first = group * rows;
      const RoundedLayer rounded =
          RoundWeights({.inputs = patches.middleRows(group * node.columns(), node.columns()),
                        .targets = targets.middleRows(first, rows),
                        .weight = WeightsOf(node).middleRows(first, rows),
                        .bias = AsArray(node.bias).segment(first, rows),
                        .grid = std::span(node.grid.rows).subspan(first, rows),
                        .rule = node.grid.rule,
                        .compensates = !node.tied});
      levels.middleRows(first, rows) = rounded.levels;
      AsArray(node.fitted_bias).segment(first, rows) = rounded.bias;
    });
  }

  Graph& graph_;
  const Uses uses_;
  const Runtime& runtime_;
  std::deque<Evaluation> exact_;  // These three have an entry for each batch.
  std::deque<Evaluation> rounded_;
  std::vector<std::vector<Tensor>> inputs_;  // Of the present node, in the int8 net.
  std::vector<Histogram> before_rounding_;   // By value, as are the locks.
  std::vector<std::mutex> counting_;
};

}  // namespace

std::vector<Histogram> FitWeights(Graph& graph, const Runtime& runtime,
                                  std::span<const Batch> batches) {
  return Fitter(graph, runtime, batches).Run();
}

Tensor RoundedWeights(const Node& node) {
  Tensor weights(DataType::kFloat32, node.weight.dims());
  const Eigen::Map<LevelMatrix> levels(node.levels.data<int16_t>(), node.rows(), node.columns());
  for (int64_t row = 0; row < node.rows(); ++row) {
    AsMatrix(weights, node.columns()).row(row) =
        node.grid.rows[row].scale * levels.row(row).cast<float>();
  }
  return weights;
}

Tensor Rounded(const Tensor& tensor, const QuantParams& params) {
  constexpr float kShifter = 0x1.8p23F;  // Adding it leaves a float no bits for a fraction.
  const auto lowest = static_cast<float>(-params.zero_point);
  const auto levels =
      (AsArray(tensor) * (1 / params.scale)).max(lowest).min(lowest + params.max_level());
  return ToTensor(((levels + kShifter) - kShifter) * params.scale, tensor.dims());
}

}  // namespace quantscope::convert
