#include "convert/passes/equalize.h"

#include "convert/graph/channels.h"
#include "convert/parallel.h"
#include "convert/passes/linked_channels.h"
#include "convert/passes/noise.h"

namespace quantscope::convert {
namespace {

constexpr float kLeastFill = 1e-3F;  // Ten bits: a narrower channel is as good as dead.
// With this many samples, a channel is widened half as far, on a log scale, as they would allow.
constexpr double kDoubtfulSamples = 4;

// A channel is not widened to bring its noise below this share of the average channel's. That
// gains little, and risks clipping it on new data. The share was set on the benchmark's nets.
constexpr double kCheapShare = 0.75;

bool ScalesEachRow(const Node& node, const WeightRule& rule) {
  return rule.scales == WeightRule::Scales::kPerRow ||
         (rule.scales == WeightRule::Scales::kPerGroup && node.window.groups == node.rows());
}

// How far each row reaches, in single weights or in pairs, once the input has these divisors.
Array RowReaches(const Graph& graph, const Node& node, const Array& divisors,
                 const WeightRule& rule = {}) {
  const Matrix columns = SpreadOverColumns(graph, node, divisors);
  Array reaches(node.rows());
  Array row(node.columns());
  for (int64_t index = 0; index < node.rows(); ++index) {
    row =
        WeightsOf(node).row(index).cwiseProduct(columns.row(index * columns.rows() / node.rows()));
    float reach = row.abs().maxCoeff();
    for (int64_t column = 0; column < std::ssize(rule.partners); ++column) {
      if (rule.partners[column] > column)
        reach = std::max(reach, std::abs(row[column] + row[rule.partners[column]]));
    }
    reaches[index] = reach;
  }
  return reaches;
}

class Equalizer {
 public:
  Equalizer(Graph& graph, Statistics& statistics, const Target& target)
      : graph_(graph), uses_(graph), statistics_(statistics), links_(graph) {
    for (const Node& node : graph.nodes) {
      const bool rounded = node.int8() && node.has_matrix() && !node.tied;
      rules_.push_back(rounded ? target.WeightRulesFor(graph, node) : std::vector<WeightRule>());
    }
  }

  void FillRanges(DataSize data) {
    const std::vector<bool> quantized = QuantizedValues(graph_, uses_);
    for (ValueId value = 0; value < std::ssize(graph_.values); ++value) {
      if (!quantized[value]) continue;
      const QuantParams& params = graph_.values[value].params;
      const Array fills = Fills(statistics_[value], params, data);
      const std::vector<ChannelSet*> sets = links_.Of(value);
      for (int64_t channel = 0; channel < fills.size(); ++channel) {
        sets[channel]->fill = std::max<double>(sets[channel]->fill, fills[channel]);
        sets[channel]->noise +=
            statistics_[value].sensitivity[channel] * RoundingVariance(params.scale);
      }
    }
    for (ChannelSet& set : links_.all()) {
      if (!set.pinned && set.fill > 0) set.divisor = set.fill;
    }
  }

  // A channel that was quiet on all the data can still wake up. So none is widened further than it
  // takes to bring its noise below that of the average channel, which costs little.
  void LeaveCheapRoom(ValueId value) {
    const std::vector<ChannelSet*> sets = links_.Of(value);
    double total = 0;
    for (const ChannelSet* set : sets)
      total += set->pinned ? set->noise : set->noise * set->fill * set->fill;
    const double negligible = kCheapShare * total / sets.size();
    for (ChannelSet* set : sets) {
      if (negligible > 0)
        set->divisor = std::clamp(std::sqrt(negligible / set->noise), set->divisor, 1.0);
    }
  }

  // Where the readers have a scale for each row, the widest column sets it. The sum of the
  // activations' noise, a d^2, and the weights', b variance / d^2, is least for d in proportion to
  // (variance / a)^(1/4). This tries several proportions, and never widens beyond the fills.
  void SpareColumns(ValueId value) {
    std::vector<const Node*> readers;
    for (const int reader : uses_.readers(value)) {
      const Node& node = graph_.nodes[reader];
      const auto by_row = [&](const WeightRule& rule) { return ScalesEachRow(node, rule); };
      if (node.window.groups == 1 && std::ranges::any_of(rules_[reader], by_row))
        readers.push_back(&node);
    }
    const Array fills = links_.Divisors(value);
    if (readers.empty() || fills.minCoeff() == 1) return;
    const std::vector<ChannelSet*> sets = links_.Of(value);
    const Array noises = Smoothed(Array::NullaryExpr(
        fills.size(), [&](int64_t c) { return static_cast<float>(sets[c]->noise); }));
    const Array& variance = statistics_[value].variance;
    const Array balanced = (variance / noises.max(1e-30F)).sqrt().sqrt().max(1e-30F);
    const float typical = std::exp((fills / balanced).log().mean());

    constexpr int kTrials = 8;  // An octave apart, from where almost every channel is at its fill.
    const auto divisors_of = [&](int trial) -> Array {
      return (balanced * (trial == 0 ? 0 : std::ldexp(typical, trial - 2))).min(1.0F).max(fills);
    };
    Eigen::ArrayXd totals(kTrials);
    ParallelFor(kTrials, [&](size_t trial) {
      const Array divisors = divisors_of(trial);
      totals[trial] = (noises * divisors.square()).sum();
      for (const Node* reader : readers) {
        const Array reaches = RowReaches(graph_, *reader, divisors);
        totals[trial] += (statistics_[reader->outputs[0]].sensitivity * reaches.square()).sum() *
                         WeightNoiseVariance(1.0 / INT8_MAX) *
                         SpreadOverColumns(graph_, *reader, variance / divisors.square()).sum();
      }
    });
    const Array best = divisors_of(std::ranges::min_element(totals) - totals.begin());
    for (size_t channel = 0; channel < sets.size(); ++channel)
      sets[channel]->divisor = best[channel];
  }

  // Where the writer has one scale for all its rows, the widest row sets it. This narrows again the
  // rows beyond the limit that gives the least noise, unless a scale for each row does better.
  void LimitRows(size_t index) {
    const Node& node = graph_.nodes[index];
    const auto shared =
        std::ranges::find(rules_[index], WeightRule::Scales::kPerLayer, &WeightRule::scales);
    if (shared == rules_[index].end()) return;
    const Array input_divisors = links_.Divisors(node.inputs[0]);
    const Array reaches = RowReaches(graph_, node, input_divisors, *shared);
    const Array powers = statistics_[node.inputs[0]].variance / input_divisors.square();
    const Array harms = statistics_[node.outputs[0]].sensitivity *
                        SpreadOverColumns(graph_, node, powers).rowwise().sum().mean();
    const std::vector<ChannelSet*> rows = links_.Of(node.outputs[0]);

    double least_noise = kInfinity;
    for (const WeightRule& rule : rules_[index]) {
      if (!ScalesEachRow(node, rule)) continue;
      const Array own = RowReaches(graph_, node, input_divisors);
      least_noise = (harms * own.square()).sum() * WeightNoiseVariance(1.0 / rule.largest_level());
      for (const ChannelSet* row : rows) least_noise += row->noise * row->divisor * row->divisor;
    }
    const double widest = (reaches / links_.Divisors(node.outputs[0])).maxCoeff();
    double best_limit = kInfinity;
    for (int step = 0; step < 80 && widest > 0; ++step) {  // Ten octaves.
      const double limit = widest * std::exp2(-step / 8.0);
      const double weight_noise = WeightNoiseVariance(limit / shared->largest_level());
      double noise = 0;
      for (size_t row = 0; row < rows.size(); ++row) {
        const double divisor = std::max(rows[row]->divisor, reaches[row] / limit);
        noise += divisor * divisor * (rows[row]->noise + harms[row] * weight_noise);
        if (step > 0 && divisor > rows[row]->largest_divisor) noise = kInfinity;
      }
      if (noise < least_noise) std::tie(least_noise, best_limit) = std::pair(noise, limit);
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      rows[row]->divisor =
          std::clamp(reaches[row] / best_limit, rows[row]->divisor, rows[row]->largest_divisor);
    }
  }

  void Apply() {
    std::vector<Array> divisors;
    for (ValueId value = 0; value < std::ssize(graph_.values); ++value) {
      divisors.push_back(links_.Divisors(value));
      if (statistics_[value].defined()) statistics_[value].Divide(divisors.back());
    }
    ParallelFor(graph_.nodes.size(), [&](size_t index) {
      Node& node = graph_.nodes[index];
      if (node.has_bias()) Rescale(node, divisors[node.inputs[0]], divisors[node.outputs[0]]);
    });
  }

 private:
  void Rescale(Node& node, const Array& input, const Array& output) const {
    if ((input == 1).all() && (output == 1).all()) return;
    node.bias = ToTensor(AsArray(node.bias) / output);
    if (!node.has_matrix()) {
      node.weight = ToTensor(AsArray(node.weight) * input / output);
      return;
    }
    const Matrix columns = SpreadOverColumns(graph_, node, input);
    node.weight = node.weight.Clone();
    for (int64_t row = 0; row < node.rows(); ++row) {
      WeightsOf(node).row(row).array() *=
          columns.row(row * columns.rows() / node.rows()).array() / output[row];
    }
  }

  Graph& graph_;
  const Uses uses_;
  Statistics& statistics_;
  LinkedChannels links_;
  std::vector<std::vector<WeightRule>> rules_;  // By node.
};

}  // namespace

Array Fills(const ValueStatistics& value, const QuantParams& params, DataSize data) {
  Array fills = Array::Zero(value.high.size());
  if (params.max() > 0) fills = fills.max(value.high / params.max());
  if (params.min() < 0) fills = fills.max(value.low / params.min());
  const auto trust = static_cast<float>(data.samples / (data.samples + kDoubtfulSamples));
  return (fills > 0).select((fills * value.room).max(kLeastFill).min(1.0F).pow(trust), 0);
}

void Equalize(Graph& graph, Statistics& statistics, const Target& target, DataSize data) {
  Equalizer equalizer(graph, statistics, target);
  equalizer.FillRanges(data);
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    equalizer.LeaveCheapRoom(value);
    equalizer.SpareColumns(value);
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) equalizer.LimitRows(index);
  equalizer.Apply();
}

}  // namespace quantscope::convert
