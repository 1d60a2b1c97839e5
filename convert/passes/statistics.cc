#include "convert/passes/statistics.h"

#include <mutex>

#include "convert/graph/channels.h"
#include "convert/parallel.h"
#include "convert/passes/quiet_channels.h"
#include "convert/passes/sensitivity.h"
#include "quant/fail.h"

namespace quantscope::convert {
namespace {

// A backward pass costs about three forward ones, and placement needs each layer's share of the
// noise only roughly.
constexpr size_t kBackwardPasses = 8;
// With an exponential tail, the largest of n values lies near log n. Most tails are lighter, and on
// normal data clipping adds less noise than rounding to 8 bits once this many are allowed for.
constexpr float kValuesToCover = 3e3F;
// A channel's highest peak is seldom more than this many times its usual one. One that exceeds it
// is expected to do so by as much again, as channels of EfficientNet do on new photos.
constexpr float kOrdinarySpikiness = 3;

// One NaN in the data leaves a MaxPool as -FLT_MAX, and spreads from there. A range whose square
// is no float comes from such a fault, and the samples, which are cleaned, know better.
bool IsUsable(const Histogram& histogram) {
  return histogram.count() > 0 && std::max(-histogram.min(), histogram.max()) < 1e18;
}

// The channels of one value in one batch.
struct Reading {
  Reading() = default;
  Reading(const Tensor& tensor, int axis)
      : count(static_cast<float>(tensor.size()) / AroundAxis(tensor.dims(), axis).channels),
        mean(SumByChannel(tensor, axis) / count),
        squares(SumSquaresByChannel(ScaleChannels(tensor, axis, Array::Ones(mean.size()), -mean),
                                    axis)),
        non_zero(CountNonZeroByChannel(tensor, axis)),
        low(Array::Constant(mean.size(), HUGE_VALF)),
        high(-low) {
    CoverChannels(tensor, axis, low, high);
  }

  float count = 0;
  Array mean;
  Array squares;  // About the mean.
  Array non_zero;
  Array low;
  Array high;
  Sensitivity sensitivity;
};

struct Sources {
  const Histogram* histogram = nullptr;
  const ChannelExtremes::Along* extremes = nullptr;
};

std::vector<Sources> FindSources(const Graph& graph, const Evidence& evidence) {
  std::map<TensorKey, const Histogram*> observed;
  for (const TensorRecord& record : evidence.histograms.tensors) {
    if (IsUsable(record.histogram)) observed[record.key] = &record.histogram;
  }
  std::vector<Sources> sources;
  for (const Value& value : graph.values) {
    Sources& found = sources.emplace_back();
    for (const TensorKey& key : value.keys) {
      if (found.histogram != nullptr || !observed.contains(key)) continue;
      found = {observed[key], evidence.extremes.Find(key, value.channel_axis, value.rank())};
    }
  }
  return sources;
}

std::vector<bool> ValuesToMeasure(const Graph& graph) {
  std::vector<bool> measured(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!node.int8() && !node.weight.defined()) continue;
    for (const ValueId value : node.inputs) measured[value] = graph.values[value].is_activation();
    measured[node.outputs[0]] = true;
  }
  return measured;
}

// `scale_up` is how many different samples the extremes cover, for each one in `readings`.
Array RoomFor(const ValueStatistics& value, std::span<const Reading> readings, float scale_up) {
  Array non_zero = 0 * value.low;
  Array mean_peak = non_zero;
  for (const Reading& reading : readings) {
    non_zero += reading.non_zero;
    mean_peak += (reading.high - value.mean).max(value.mean - reading.low) / readings.size();
  }
  const Array few_values = std::log(kValuesToCover) / (non_zero * scale_up + 2).log();
  // The values of one sample are alike, so their number proves less than it seems to. A channel
  // whose peak varies from batch to batch can go on to surprise.
  const Array peak = (value.high - value.mean).max(value.mean - value.low);
  const Array spikiness = peak / mean_peak.max(1e-30F);
  const Array unsteady = spikiness.sqrt().sqrt().max(spikiness / kOrdinarySpikiness);
  // A histogram that reaches further than the extremes is of more data. Each channel is assumed to
  // fall short by as much.
  const double seen = std::max<double>(value.high.max(-value.low).maxCoeff(), 1e-30);
  return few_values.max(unsteady).max(1.0F) * std::max(value.Observed().peak() / seen, 1.0);
}

// A whole batch can sit higher or lower than the others, as a bright photo does, and then only the
// number of batches counts. The most extreme of n lies near sqrt(2 log n) deviations, and new ones
// reach 3.5, or more if the deviation itself is uncertain.
void AllowForNewBatches(std::span<const Reading> readings, float scale_up, ValueStatistics& value) {
  const auto batches = static_cast<float>(readings.size());
  const float all = batches * scale_up;
  Array spread = 0 * value.mean;
  for (const Reading& reading : readings)
    spread += (reading.mean - value.mean).square() / std::max(batches - 1, 1.0F);
  const float reach = 3.5F * (1 + 2 / batches);
  // A guess at the spread is added, which matters only for one or two batches.
  const Array beyond = std::clamp(reach - std::sqrt(2 * std::log(all)), 0.0F, 4.0F) *
                       (spread + value.variance / (all * all)).sqrt();
  // Where the range ends at zero, a Relu has put it there.
  const Interval observed = value.Observed();
  if (observed.low < 0) {
    value.low -= beyond;
    value.drift.low = (value.mean - reach * spread.sqrt()).max(value.low).minCoeff();
  }
  if (observed.high > 0) {
    value.high += beyond;
    value.drift.high = (value.mean + reach * spread.sqrt()).min(value.high).maxCoeff();
  }
}

void Combine(std::vector<Reading> readings, const Sources& sources, float scale_up,
             int64_t channels, ValueStatistics& value) {
  std::erase_if(readings, [](const Reading& reading) { return reading.count == 0; });
  const auto sound = [&](const Reading& reading) {
    return reading.mean.size() == channels && reading.squares.allFinite() &&
           reading.sensitivity.own.allFinite();
  };
  if (readings.empty() || !std::ranges::all_of(readings, sound)) return;

  value.low = readings[0].low;
  value.high = readings[0].high;
  value.mean = value.variance = value.sensitivity = Array::Zero(channels);
  float count = 0;
  float passes = 0;
  for (const Reading& reading : readings) {
    value.low = value.low.min(reading.low);
    value.high = value.high.max(reading.high);
    value.mean += reading.count * reading.mean;
    count += reading.count;
    const auto& [own, through] = reading.sensitivity;
    if (own.size() == 0) continue;
    value.sensitivity += own;
    if (passes++ == 0) value.through = 0 * through;
    if (value.through.size() == through.size()) value.through += through;
  }
  value.mean /= count;
  value.sensitivity /= std::max(passes, 1.0F);
  value.through /= std::max(passes, 1.0F);
  for (const Reading& reading : readings) {
    value.variance +=
        (reading.squares + reading.count * (reading.mean - value.mean).square()) / count;
  }

  const ChannelExtremes::Along* all = sources.extremes;
  const bool covers_all = all != nullptr && std::ssize(all->lows) == channels;
  if (covers_all) {  // The histogram's range leaves out infinities.
    const Interval finite = value.Observed();
    value.low = value.low.min(Array::Map(all->lows.data(), channels).max(finite.low));
    value.high = value.high.max(Array::Map(all->highs.data(), channels).min(finite.high));
  }
  if (!covers_all) scale_up = 1;
  value.room = RoomFor(value, readings, scale_up);
  AllowForNewBatches(readings, scale_up, value);
}

}  // namespace

Interval ValueStatistics::Observed() const {
  if (histogram) return Interval{histogram->min(), histogram->max()}.Union({0, 0});
  return Interval{(low * room).minCoeff(), (high * room).maxCoeff()}.Union({0, 0});
}

void ValueStatistics::StartTrackingUnits() {
  if (unit.size() != 0) return;
  origin = Array::Zero(low.size());
  unit = Array::Ones(low.size());
}

void ValueStatistics::Subtract(const Array& amounts) {
  StartTrackingUnits();
  origin += unit * amounts;
  low -= amounts;
  high -= amounts;
  mean -= amounts;
  histogram = nullptr;
}

void ValueStatistics::Divide(const Array& divisors) {
  StartTrackingUnits();
  unit *= divisors;
  low /= divisors;
  high /= divisors;
  mean /= divisors;
  variance /= divisors.square();
  sensitivity *= divisors.square();
}

Statistics MeasureStatistics(const Graph& graph, const Runtime& runtime, const Evidence& evidence,
                             const Samples& samples, std::span<const OutputPart> parts) {
  const std::vector<bool> measured = ValuesToMeasure(graph);
  const std::vector<Sources> sources = FindSources(graph, evidence);
  const size_t batches = samples.fitting.size();
  std::vector readings(graph.values.size(), std::vector<Reading>(batches));
  std::map<ValueId, Histogram> unobserved;
  std::mutex unobserved_mutex;

  ParallelFor(batches, [&](size_t batch) {
    const auto read = [&](ValueId value, const Tensor& tensor) {
      if (!measured[value] || tensor.size() == 0) return;
      if (tensor.rank() != graph.values[value].rank()) {
        Fail("the net cannot be converted: '{}' changes its number of axes between batches",
             graph.values[value].name);
      }
      readings[value][batch] = Reading(tensor, graph.values[value].channel_axis);
      if (sources[value].histogram != nullptr) return;
      const std::scoped_lock lock(unobserved_mutex);
      unobserved[value].Add(tensor.floats());
    };
    Evaluation evaluation(graph, runtime, samples.fitting[batch]);
    const bool backwards = batch < kBackwardPasses;
    evaluation.RunAll(read, /*keep=*/backwards);
    if (!backwards) return;
    std::vector<Sensitivity> sensitivities =
        MeasureSensitivity(graph, runtime, evaluation, parts, measured, batch);
    for (size_t value = 0; value < readings.size(); ++value) {
      readings[value][batch].sensitivity = std::move(sensitivities[value]);
    }
  });

  Statistics statistics(graph.values.size());
  const auto scale_up = static_cast<float>(samples.all.samples / SampleCount(samples.fitting));
  for (ValueId value = 0; value < std::ssize(statistics); ++value) {
    if (!measured[value]) continue;
    // The evidence outlives the statistics, so its histograms are only pointed to.
    statistics[value].histogram =
        sources[value].histogram != nullptr
            ? std::shared_ptr<const Histogram>(std::shared_ptr<void>(), sources[value].histogram)
            : std::make_shared<Histogram>(std::move(unobserved[value]));
    Combine(std::move(readings[value]), sources[value], scale_up, graph.values[value].channels(),
            statistics[value]);
  }
  AllowForQuietChannels(graph, runtime, samples.fitting, statistics);
  return statistics;
}

bool IsMeasured(const Statistics& statistics, const Node& node) {
  const auto defined = [&](ValueId value) { return statistics[value].defined(); };
  return defined(node.outputs[0]) &&
         (node.kind == Kind::kLookup || std::ranges::all_of(node.inputs, defined));
}

}  // namespace quantscope::convert
