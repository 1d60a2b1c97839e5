#include "convert/graph/channels.h"

namespace quantscope::convert {
namespace {

// Calls `on_channel(channel, elements)` for each run of one channel or, if the channels are last,
// `on_position(elements)` for each run through all of them. Both kinds of run are contiguous.
template <typename OnChannel, typename OnPosition>
void ForEachRun(const Tensor& tensor, int axis, OnChannel on_channel, OnPosition on_position) {
  const auto [before, channels, after] = AroundAxis(tensor.dims(), axis);
  float* next = tensor.data<float>();
  for (int64_t outer = 0; outer < before; ++outer, next += channels * after) {
    if (after == 1) {
      on_position(Eigen::Map<Array>(next, channels));
      continue;
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      on_channel(channel, Eigen::Map<Array>(next + channel * after, after));
    }
  }
}

template <typename Term>
Array SumTerms(const Tensor& tensor, int axis, Term term) {
  Array sums = Array::Zero(AroundAxis(tensor.dims(), axis).channels);
  ForEachRun(
      tensor, axis, [&](int64_t channel, const auto& run) { sums[channel] += term(run).sum(); },
      [&](const auto& run) { sums += term(run); });
  return sums;
}

// This reads every tensor of all the data, so it is compiled for each width of vector.
[[gnu::target_clones("avx512f", "avx2", "default")]] void Cover(const float* next, AroundAxis shape,
                                                                float* lows, float* highs) {
  const int64_t channels = shape.channels;
  const int64_t after = shape.after;
  for (int64_t outer = 0; outer < shape.before && after == 1; ++outer, next += channels) {
#pragma omp simd
    for (int64_t channel = 0; channel < channels; ++channel) {
      lows[channel] = next[channel] < lows[channel] ? next[channel] : lows[channel];
      highs[channel] = next[channel] > highs[channel] ? next[channel] : highs[channel];
    }
  }
  for (int64_t outer = 0; outer < shape.before && after > 1; ++outer) {
    for (int64_t channel = 0; channel < channels; ++channel, next += after) {
      float low = lows[channel];
      float high = highs[channel];
#pragma omp simd reduction(min : low) reduction(max : high)
      for (int64_t i = 0; i < after; ++i) {
        low = next[i] < low ? next[i] : low;
        high = next[i] > high ? next[i] : high;
      }
      lows[channel] = low;
      highs[channel] = high;
    }
  }
}

}  // namespace

Array SumByChannel(const Tensor& tensor, int axis) {
  return SumTerms(tensor, axis, [](const auto& run) { return run; });
}

Array SumSquaresByChannel(const Tensor& tensor, int axis) {
  return SumTerms(tensor, axis, [](const auto& run) { return run.square(); });
}

Array CountNonZeroByChannel(const Tensor& tensor, int axis) {
  // Eigen vectorises no comparison, so each element is scaled up to at least 1, and cut off there.
  return SumTerms(tensor, axis, [](const auto& run) { return (run.abs() * 0x1p127F).min(1.0F); });
}

void CoverChannels(const Tensor& tensor, int axis, Array& lows, Array& highs) {
  Cover(tensor.data<float>(), AroundAxis(tensor.dims(), axis), lows.data(), highs.data());
}

Tensor ScaleChannels(const Tensor& tensor, int axis, const Array& scales, const Array& shifts) {
  Tensor result(DataType::kFloat32, tensor.dims());
  const auto place_of = [&](const auto& run) {
    return AsArray(result).segment(run.data() - tensor.data<float>(), run.size());
  };
  ForEachRun(
      tensor, axis,
      [&](int64_t channel, const auto& run) {
        place_of(run) = run * scales[channel] + shifts[channel];
      },
      [&](const auto& run) { place_of(run) = run * scales + shifts; });
  return result;
}

Matrix SpreadOverColumns(const Graph& graph, const Node& node, const Array& by_channel) {
  const Value& input = graph.input(node);
  const int64_t run = node.kind == Kind::kConv ? node.window.taps()
                                               : AroundAxis(input.dims, input.channel_axis).after;
  Matrix spread(node.window.groups, node.columns());
  for (int64_t column = 0; column < spread.size(); ++column) {
    spread.data()[column] = by_channel[column / run % by_channel.size()];
  }
  return spread;
}

Array ResponseTo(const Graph& graph, const Node& node, const Array& by_channel) {
  const Matrix inputs = SpreadOverColumns(graph, node, by_channel);
  return Array::NullaryExpr(node.rows(), [&](int64_t row) {
    return WeightsOf(node).row(row).dot(inputs.row(row * inputs.rows() / node.rows()));
  });
}

}  // namespace quantscope::convert
