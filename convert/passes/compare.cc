#include "convert/passes/compare.h"

#include <fmt/ranges.h>

#include <cstring>
#include <numeric>

#include "convert/graph/channels.h"

namespace quantscope::convert {
namespace {

// Channels of one kind leave no such gap between their sizes, and lie in a few stretches.
constexpr float kLeastGap = 16;
constexpr size_t kMostStretches = 4;
constexpr double kLeastShare = 0.1;  // Fewer small channels than this are just nearly dead ones.
constexpr double kLeastValues = 32;  // That are not zero, to show that small channels are small.

bool IsNumeric(const Tensor& tensor) {
  return tensor.defined() && !tensor.is_opaque() && tensor.type() != DataType::kFloat16 &&
         tensor.type() != DataType::kBFloat16;
}

bool IsReal(const Tensor& tensor) {
  return IsNumeric(tensor) && (tensor.is_float() || tensor.type() == DataType::kFloat64);
}

bool Comparable(const Tensor& expected, const Tensor& actual) {
  return IsNumeric(expected) && IsNumeric(actual) && expected.dims() == actual.dims();
}

// Such as "0:4" and "9:10", as Python would slice them.
std::vector<std::string> Stretches(const std::vector<bool>& channels) {
  std::vector<std::string> stretches;
  for (auto end = channels.begin(), first = end;
       (first = std::find(end, channels.end(), true)) != channels.end();) {
    end = std::find(first, channels.end(), false);
    stretches.push_back(fmt::format("{}:{}", first - channels.begin(), end - channels.begin()));
  }
  return stretches;
}

// The channels below the first wide gap in size, counting from the largest. Empty if there is none.
std::vector<bool> SmallChannels(std::span<const Outputs> expected, size_t output, int axis) {
  const Dims& dims = expected[0][output].dims();
  Array powers = Array::Zero(dims[axis]);
  Array non_zero = powers;
  for (const Outputs& batch : expected) {
    const Tensor& tensor = batch[output];
    if (tensor.rank() != std::ssize(dims) || tensor.dims()[axis] != dims[axis]) return {};
    powers += SumSquaresByChannel(tensor, axis);
    non_zero += CountNonZeroByChannel(tensor, axis);
  }
  if (!powers.allFinite()) return {};
  Array sorted = powers;
  std::sort(sorted.begin(), sorted.end(), std::greater());
  const auto gap = std::adjacent_find(
      sorted.begin(), sorted.end(),
      [](float larger, float smaller) { return larger > kLeastGap * kLeastGap * smaller; });
  if (gap == sorted.end()) return {};
  const Eigen::ArrayX<bool> small = powers < *gap;
  if (small.select(non_zero, 0).sum() < kLeastValues || small.count() < kLeastShare * small.size())
    return {};
  return {small.begin(), small.end()};
}

// After a softmax or a sigmoid, small values are merely unlikely classes.
bool HoldsProbabilities(const Graph& graph, const Uses& uses, ValueId value) {
  if (uses.producer(value) == kNone) return false;
  const Node& node = graph.nodes[uses.producer(value)];
  if (node.kind == Kind::kIdentity || node.kind == Kind::kReshape ||
      node.kind == Kind::kTranspose) {
    return HoldsProbabilities(graph, uses, node.inputs[0]);
  }
  return node.kind == Kind::kSoftmax || node.kind == Kind::kElementwise;
}

std::vector<OutputPart> Divide(const OutputPart& whole, std::span<const Outputs> expected) {
  const int rank = expected[0][whole.output].rank();
  for (const int axis : {rank - 1, 1}) {
    std::vector<bool> channels = SmallChannels(expected, whole.output, axis);
    if (channels.empty() || Stretches(channels).size() > kMostStretches) continue;
    std::vector<OutputPart> parts;
    for (int side = 0; side < 2; ++side) {
      channels.flip();
      parts.push_back({fmt::format("{}[{}{}]", whole.name, axis == 1 ? ":, " : "..., ",
                                   fmt::join(Stretches(channels), " and ")),
                       whole.output, axis, channels});
    }
    return parts;
  }
  return {whole};
}

}  // namespace

std::vector<OutputPart> DivideOutputs(const Graph& graph, std::span<const Outputs> expected) {
  const Uses uses(graph);
  std::vector<OutputPart> reals;
  std::vector<OutputPart> integers;
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const Value& value = graph.values[graph.outputs[output]];
    const Tensor& first = expected[0][output];
    if (!value.judged || !IsNumeric(first)) continue;
    const OutputPart whole{value.name, output};
    if (first.is_float() && first.rank() >= 2 &&
        !HoldsProbabilities(graph, uses, graph.outputs[output])) {
      std::ranges::move(Divide(whole, expected), std::back_inserter(reals));
    } else {
      (IsReal(first) ? reals : integers).push_back(whole);
    }
  }
  return reals.empty() ? integers : reals;
}

void Comparer::Powers::Add(const Tensor& expected, const Tensor& actual, const OutputPart& part) {
  const AroundAxis shape(expected.dims(), part.axis);
  const bool real = IsReal(expected);
  for (int64_t i = 0, size = expected.size(); i < size; ++i) {
    const double wanted = expected.At(i);
    if (!std::isfinite(wanted) ||
        (part.axis != kNone && !part.channels[i / shape.after % shape.channels]))
      continue;
    const double error = actual.At(i) - wanted;
    signal += real ? wanted * wanted : 1;
    noise += real ? error * error : error != 0;
    ++values;
  }
}

double Comparer::Powers::Decibels() const {
  if (noise == 0) return kExactDecibels;
  if (!std::isfinite(noise)) return -kExactDecibels;
  return std::clamp(ToDecibels(noise / signal), -kExactDecibels, kExactDecibels);
}

void Comparer::Add(const Outputs& expected, const Outputs& actual) {
  AddTopClasses(expected[0], actual[0]);
  for (size_t index = 0; index < parts_.size(); ++index) {
    const OutputPart& part = parts_[index];
    const Tensor& wanted = expected[part.output];
    const bool has_its_channels =
        part.axis == kNone ||
        (part.axis < wanted.rank() && wanted.dims()[part.axis] == std::ssize(part.channels));
    if (has_its_channels && Comparable(wanted, actual[part.output])) {
      powers_[index].Add(wanted, actual[part.output], part);
    } else {
      skipped_ = true;
    }
  }
}

void Comparer::AddTopClasses(const Tensor& expected, const Tensor& actual) {
  has_class_scores_ &= Comparable(expected, actual) && expected.is_float() &&
                       expected.rank() >= 2 && expected.dims()[1] >= 2 &&
                       expected.size() == expected.dims()[0] * expected.dims()[1];
  const auto best = [](const Tensor& row) {
    return std::ranges::max_element(row.floats()) - row.floats().begin();
  };
  for (int64_t row = 0; has_class_scores_ && row < expected.dims()[0]; ++row, ++rows_) {
    agreed_rows_ += best(expected.Rows(row, 1)) == best(actual.Rows(row, 1));
  }
}

Comparison Comparer::Result() const {
  Comparison comparison{.skipped = skipped_};
  if (has_class_scores_ && rows_ > 0) comparison.top1_agreement = 1.0 * agreed_rows_ / rows_;
  for (size_t index = 0; index < parts_.size(); ++index) {
    const Powers& powers = powers_[index];
    if (powers.values == 0) continue;
    comparison.values =
        comparison.parts.empty() ? powers.values : std::min(comparison.values, powers.values);
    comparison.parts.push_back({parts_[index].name, powers.Decibels()});
    if (powers.Decibels() <= comparison.worst.sqnr_db) comparison.worst = comparison.parts.back();
  }
  return comparison;
}

bool AreAlike(const Tensor& expected, const Tensor& actual, double decibels) {
  if (expected.type() != actual.type()) return false;
  if (!IsNumeric(expected)) return true;
  if (!Comparable(expected, actual)) return false;
  Comparer::Powers powers;
  powers.Add(expected, actual);
  // Rounding can tip a close decision, so a few labels may differ.
  return powers.Decibels() >= (IsReal(expected) ? decibels : ToDecibels(0.01));
}

}  // namespace quantscope::convert
