#include "convert/convert.h"

#include "convert/parallel.h"
#include "convert/passes/explain.h"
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

struct Verdict {
  Comparison comparison;
  int64_t samples = 0;

  bool is_telling() const { return samples > 0 && comparison.values >= kLeastJudgedValues; }
};

Verdict JudgeOnTestData(const StoredNet& original, const StoredNet& converted,
                        const BatchSource& test_data, const Judge& judge, const Samples& samples,
                        std::vector<std::string>& warnings) {
  const std::array nets{original.Load(), converted.Load()};
  const FittedSamples fitted(samples.fitting);
  Comparer comparer(judge.parts());
  int64_t judged = 0;
  int64_t left_out = 0;
  while (const std::optional<Batch> given = test_data()) {
    const Batch batch = WithFiniteValues(*given);
    const bool flatters = fitted.WouldFlatter(batch);
    (flatters ? left_out : judged) += SampleCount(batch);
    if (flatters) continue;
    std::array<Outputs, 2> outputs;
    ParallelFor(nets.size(), [&](size_t net) { outputs[net] = nets[net]->Run(batch); });
    comparer.Add(outputs[0], outputs[1]);
  }
  if (left_out > 0) {
    warnings.push_back(fmt::format(
        "{} test samples were left out, because their batches repeat samples that were fitted",
        left_out));
  }
  return {comparer.Result(), judged};
}

void AddFigures(const Verdict& verdict, ConversionSummary& summary) {
  const Comparison& comparison = verdict.comparison;
  if (verdict.is_telling()) {
    summary.sqnr_db = comparison.worst.sqnr_db;
    summary.outputs = comparison.parts;
    summary.top1_agreement = comparison.top1_agreement;
    summary.judged_samples = verdict.samples;
  } else {
    summary.warnings.emplace_back(
        "too little data could be held out from the fit to measure the new net's accuracy; give "
        "more batches");
  }
  if (comparison.worst.sqnr_db < kPoorDecibels) {
    summary.warnings.push_back(
        fmt::format("output '{}' has an SQNR of under {} dB; ask for more with min_sqnr",
                    comparison.worst.name, kPoorDecibels));
  }
  if (comparison.skipped)
    summary.warnings.emplace_back("outputs whose size changed could not be compared with float");
}

void FallBackTo(const std::shared_ptr<const StoredNet>& original, std::string_view why,
                const Judge& judge, SearchResult& result) {
  Attempt& best = result.best;
  best.net = original;
  best.comparison = judge.Assess(*original);
  std::ranges::fill(best.expected_noise, 0);
  result.curve.clear();
  for (Node& node : best.graph.nodes) {
    node.transposed = false;
    node.KeepFloat(node.int8() ? std::string(why) : node.reason);
  }
}

}  // namespace

Conversion ConvertToInt8(const SourceNet& source, const Evidence& evidence,
                         const Int8Options& options, const BatchSource& test_data) {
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
  SearchResult result =
      Search({graph, statistics, *runtime, *target, samples, judge,
              RangeMethods(options, evidence.histograms, samples.all), excluded, options.min_sqnr});
  const Attempt& best = result.best;
  if (best.comparison.worst.sqnr_db <
      std::min(kBrokenDecibels, options.min_sqnr.value_or(kInfinity))) {
    Fail("the int8 conversion is broken: output '{}' of the new net has an SQNR of {:.1f} dB",
         best.comparison.worst.name, best.comparison.worst.sqnr_db);
  }

  ConversionSummary summary{.method = best.method, .batch_size = pool.largest_batch()};
  if (stores_weights && best.net->bytes() > original->bytes()) {
    FallBackTo(original, "the int8 net would be larger than the float one", judge, result);
  } else if (best.comparison.worst.sqnr_db < options.min_sqnr.value_or(-kInfinity)) {
    FallBackTo(original, kTooNoisy, judge, result);
  }
  Verdict verdict{best.comparison, SampleCount(samples.held_out)};
  if (test_data) {
    const Verdict tested =
        JudgeOnTestData(*original, *best.net, test_data, judge, samples, summary.warnings);
    summary.judged_on_test_data = tested.is_telling();
    if (tested.is_telling()) {
      verdict = tested;
    } else {
      summary.warnings.emplace_back("there is too little test data to judge the net by");
    }
  }
  AddFigures(verdict, summary);
  const auto [float_seconds, int8_seconds] =
      SecondsTakingTurns(*original, *best.net, pool.typical());
  summary.float_seconds = float_seconds * summary.batch_size / graph.samples;
  summary.int8_seconds = int8_seconds * summary.batch_size / graph.samples;
  summary.float_bytes = original->bytes();
  summary.int8_bytes = best.net->bytes();
  Explain(result, *target, options, summary);
  return {best.net, std::move(summary)};
}

}  // namespace quantscope::convert
