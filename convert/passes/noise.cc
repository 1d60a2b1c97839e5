#include "convert/passes/noise.h"

#include "convert/graph/channels.h"
#include "quant/choose.h"

namespace quantscope::convert {

double ValueNoise(const ValueStatistics& value, const QuantParams& params) {
  double variance = RoundingVariance(params.scale);
  if (const auto& histogram = value.histogram) {
    const double non_zero = histogram->count() - histogram->zero_count();
    variance = MeasureDistortion(*histogram, params).mean_squared_error * histogram->count() /
               std::max(non_zero, 1.0);
  }
  // A channel far below one step is lost, but no more than lost.
  return (value.sensitivity * value.high.max(-value.low).square().min(variance)).sum();
}

// The bias takes up the error that an input's mean causes, so only its variance counts.
Importance::Importance(const Graph& graph, const Node& node, const Statistics& statistics)
    : rows(Smoothed(statistics[node.outputs[0]].sensitivity)),
      columns(SpreadOverColumns(graph, node, Smoothed(statistics[node.inputs[0]].variance))) {}

Array Importance::RowTotals() const {
  const int64_t group_size = rows.size() / columns.rows();
  const Array sums = columns.rowwise().sum();
  return rows *
         Array::NullaryExpr(rows.size(), [&](int64_t row) { return sums[row / group_size]; });
}

}  // namespace quantscope::convert
