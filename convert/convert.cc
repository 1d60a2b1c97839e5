#include "convert/convert.h"

#include "convert/parallel.h"
#include "convert/passes/search.h"
#include "convert/passes/simplify.h"
#include "convert/passes/user_choices.h"
#include "quant/fail.h"

namespace quantscope::convert {
namespace {

constexpr double kPoorDecibels = 12;
constexpr double kBrokenDecibels = 3;
// With fewer output values than this, chance alone can move a figure by 3 dB.
constexpr int64_t kLeastJudgedValues = 32;

// The weights are fitted under the first, and the wider ones are then tried on the finished net.
std::vector<RangeMethod> RangeMethods(const Int8Options& options, const Dump& histograms,
                                      DataSize data) {
  if (options.method) return {{{.method = *options.method, .percentile = options.percentile}}};
  if (histograms.ranges_only) return {{{.method = Method::kMinMax}}};
  return {{{.method = Method::kL2}, data},
          {{.method = Method::kPercentile, .percentile = 99.999}, data},
          {{.method = Method::kMinMax}, data}};
}

double FloatNanoseconds(const Graph& graph, const Target& target) {
  double total = 0;
  for (const NodeOptions& node : target.OptionsFor(graph)) total += node.float_time;
  return total;
}

// A net that makes up its weights as it loads is tiny whatever their number.
bool StoresItsWeights(const Graph& graph, const StoredNet& net) {
  size_t bytes = 0;
  for (const Value& value : graph.values) {
    if (value.is_constant && value.keys.at(0).write == 0) bytes += value.contents.bytes();
  }
  return net.bytes() >= bytes;
}

void AddFigures(const Comparison& comparison, const Samples& samples, ConversionSummary& summary) {
  if (samples.held_out.empty() || comparison.values < kLeastJudgedValues) {
    summary.warnings.emplace_back(
        "too little data could be held out from the fit to measure the new net's accuracy; give "
        "more batches");
  } else {
    summary.sqnr_db = comparison.worst.sqnr_db;
    summary.outputs = comparison.parts;
    summary.top1_agreement = comparison.top1_agreement;
    summary.judged_samples = SampleCount(samples.held_out);
  }
  if (comparison.worst.sqnr_db < kPoorDecibels) {
    summary.warnings.push_back(
        fmt::format("output '{}' has an SQNR of under {} dB; ask for more with min_sqnr",
                    comparison.worst.name, kPoorDecibels));
  }
  if (comparison.skipped)
    summary.warnings.emplace_back("outputs whose size changed could not be compared with float");
}

std::string WhyAllFloat(const Graph& graph, int64_t batch_size) {
  const auto too_noisy = [](const Node& node) {
    return node.has_matrix() && node.reason == kTooNoisy;
  };
  if (std::ranges::any_of(graph.nodes, too_noisy)) {
    return "int8 would add too much error, so the new net computes in float; a low min_sqnr allows "
           "more";
  }
  return fmt::format("no layer gains from int8 in batches of {}, so the new net computes in float",
                     batch_size);
}

}  // namespace

Conversion ConvertToInt8(const SourceNet& source, const Evidence& evidence,
                         const Int8Options& options) {
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr))
    Fail("min_sqnr must be a number of decibels");
  const SerialOpenMp serial;
  const std::shared_ptr<const StoredNet> original = source.stored();
  const SamplePool pool(evidence.kept, *original->Load());
  auto [graph, runtime, target] = source.Open(pool.typical(), options);
  const std::vector<bool> excluded = MatchOperators(graph, options.float_layers);
  const bool stores_weights = StoresItsWeights(graph, *original);
  Simplify(graph);
  ApplyGivenRanges(graph, options);

  const Samples samples = pool.Select(graph, *runtime, FloatNanoseconds(graph, *target));
  if (options.min_sqnr && samples.held_out.empty()) {
    Fail(
        "min_sqnr is checked on samples held out from the fit, and the data cannot be divided; "
        "give more batches");
  }
  const Judge judge(graph, *original, samples.judging());
  judge.RequireFaithful(graph, *runtime);

  MarkCandidates(graph, *target, excluded);
  const Statistics statistics =
      MeasureStatistics(graph, *runtime, evidence, samples, judge.parts());
  DropUnfitCandidates(graph, statistics);
  Attempt best =
      Search({graph, statistics, *runtime, *target, samples, judge,
              RangeMethods(options, evidence.histograms, samples.all), excluded, options.min_sqnr});
  if (best.comparison.worst.sqnr_db <
      std::min(kBrokenDecibels, options.min_sqnr.value_or(kInfinity))) {
    Fail("the int8 conversion is broken: output '{}' of the new net has an SQNR of {:.1f} dB",
         best.comparison.worst.name, best.comparison.worst.sqnr_db);
  }

  ConversionSummary summary{.method = best.method, .batch_size = pool.largest_batch()};
  const bool grew = stores_weights && best.net->bytes() > original->bytes();
  if (std::ranges::none_of(best.graph.nodes, &Node::int8)) {
    summary.warnings.push_back(WhyAllFloat(best.graph, summary.batch_size));
  } else if (grew) {
    summary.warnings.emplace_back(
        "the int8 net would be larger than the float one, so the net is left as it was");
  }
  if (grew || best.comparison.worst.sqnr_db < options.min_sqnr.value_or(-kInfinity)) {
    best.net = original;
    best.comparison = judge.Assess(*original);
    for (Node& node : best.graph.nodes) node.KeepFloat("the net is left as it was");
  }
  AddFigures(best.comparison, samples, summary);
  const auto [float_seconds, int8_seconds] =
      SecondsTakingTurns(*original, *best.net, pool.typical());
  summary.float_seconds = float_seconds * summary.batch_size / graph.samples;
  summary.int8_seconds = int8_seconds * summary.batch_size / graph.samples;
  summary.float_bytes = original->bytes();
  summary.int8_bytes = best.net->bytes();
  Explain(best.graph, options, summary);
  return {best.net, std::move(summary)};
}

}  // namespace quantscope::convert
