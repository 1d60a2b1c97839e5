#include "convert/graph/layers.h"

#include <numeric>
#include <ranges>

#include "convert/graph/arrays.h"

namespace quantscope::convert {
namespace {

void Become(Node& node, Kind kind) {
  node.kind = kind;
  node.inputs.resize(1);
  node.outputs.resize(1);
}

void SetBias(Node& node, const Tensor& bias) {
  node.bias = bias.defined() ? ToTensor(AsArray(bias).replicate(node.rows() / bias.size(), 1))
                             : Tensor::Zeros({node.rows()});
}

}  // namespace

bool CanBeLayer(const Graph& graph, const Uses& uses, const Node& node) {
  const auto rest = std::views::drop(1);
  return graph.input(node).is_activation() && graph.output(node).is_activation() &&
         std::ranges::all_of(node.inputs | rest,
                             [&](ValueId id) { return graph.values[id].is_float_constant(); }) &&
         std::ranges::none_of(node.outputs | rest, [&](ValueId id) { return uses.count(id) > 0; });
}

void MakeMatrixLayer(Node& node, Kind kind, const Tensor& matrix, const Tensor& bias) {
  node.weight_source = node.inputs[1];
  node.weight = matrix.Reshaped({matrix.dims()[0], matrix.size() / matrix.dims()[0]});
  SetBias(node, bias);
  Become(node, kind);
}

void MakeChannelLayer(Node& node, Kind kind, const Tensor& scale, const Tensor& shift) {
  node.weight = scale.Reshaped({scale.size()});
  SetBias(node, shift);
  Become(node, kind);
}

void MakeBatchNorm(Node& node, std::span<const Tensor, 4> constants, double epsilon) {
  const auto exact = [&](int index) -> Eigen::ArrayXd {
    return AsArray(constants[index]).cast<double>();
  };
  const Eigen::ArrayXd scale = exact(0) / (exact(3) + epsilon).sqrt();
  MakeChannelLayer(node, Kind::kAffine, ToTensor(scale.cast<float>()),
                   ToTensor((exact(1) - exact(2) * scale).cast<float>()));
}

void MakeClamp(Node& node, Interval bounds) {
  if (!(bounds.low <= 0 && bounds.high > 0)) return;
  node.clamp = bounds;
  Become(node, Kind::kClamp);
}

bool AllAre(const Tensor& floats, float number) { return (AsArray(floats) == number).all(); }

std::vector<int> AxesFrom(int first, int rank) {
  std::vector<int> axes(rank - (first < 0 ? first + rank : first));
  std::iota(axes.begin(), axes.end(), rank - static_cast<int>(axes.size()));
  return axes;
}

}  // namespace quantscope::convert
