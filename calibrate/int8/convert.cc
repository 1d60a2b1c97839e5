#include "calibrate/int8/convert.h"

#include <chrono>

#include "calibrate/int8/compare.h"
#include "calibrate/int8/fit.h"
#include "calibrate/int8/import.h"
#include "calibrate/int8/init_net.h"
#include "calibrate/int8/operators.h"
#include "calibrate/int8/parallel.h"
#include "calibrate/int8/plan.h"
#include "calibrate/int8/samples.h"
#include "calibrate/int8/user_net.h"
#include "calibrate/runner.h"
#include "quant/fail.h"

namespace quantscope {
namespace int8 {
namespace {

// Between two computations of the same thing.
constexpr double kSameDecibels = 50;
// Between int8 and float.
constexpr double kBrokenDecibels = 3;
constexpr double kPoorDecibels = 12;

// A net saved during training still has its Dropout switched on.
Model ForInference(Model model) {
  MoveToCpu(model.init_net);
  MoveToCpu(model.predict_net);
  for (auto& op : *model.predict_net.mutable_op()) {
    if (op.type() == "Dropout") Set(op, "is_test", 1);
  }
  return model;
}

// Small batches bound the memory and spread over the cores, but a net may insist on its own size.
std::vector<Batch> PrepareSamples(Runner& runner, std::span<const Batch> samples) {
  std::vector<Batch> batches = CopySamples(samples, /*split=*/true);
  if (batches.empty()) Fail("the int8 conversion needs at least one sample");
  try {
    runner.Run(batches[0]);
  } catch (const Error&) {
    batches = CopySamples(samples, /*split=*/false);
    runner.Run(batches[0]);
  }
  return batches;
}

// The least of several runs, on one thread.
double SecondsPerSample(Runner& runner, const Batch& batch) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(20);
  auto least = Clock::duration::max();
  do {
    const auto start = Clock::now();
    runner.Run(batch);
    least = std::min(least, Clock::now() - start);
  } while (Clock::now() < deadline);
  return std::chrono::duration<double>(least).count() / SampleCount(batch);
}

void Require(const Graph& graph, const Comparison& comparison, double decibels,
             std::string_view what) {
  if (comparison.sqnr_db >= decibels) return;
  Fail("the int8 conversion is broken: output '{}' of {} has an SQNR of {:.1f} dB",
       graph.values[graph.outputs[comparison.worst_output]].name, what, comparison.sqnr_db);
}

struct Trial {
  std::vector<QuantParams> params;
  std::vector<Outputs> outputs;
  Comparison comparison;
};

std::vector<ChooseOptions> Methods(const Int8Options& options, const Dump& histograms) {
  if (options.method) return {{.method = *options.method, .percentile = options.percentile}};
  if (histograms.ranges_only) return {{.method = Method::kMinMax}};
  return {{.method = Method::kL2},
          {.method = Method::kMinMax},
          {.method = Method::kPercentile, .percentile = 99.999}};
}

size_t SerializedSize(const Model& model) {
  return model.init_net.ByteSizeLong() + model.predict_net.ByteSizeLong();
}

}  // namespace
}  // namespace int8

Int8Conversion ConvertToInt8(const Model& model, const Dump& histograms,
                             std::span<const Batch> samples, const Int8Options& options) {
  using namespace int8;
  const SerialLibraries serial;
  const std::vector<ChooseOptions> methods = Methods(options, histograms);
  methods[0].Validate();
  const std::vector<bool> excluded = MatchLayers(model.predict_net, options.float_layers);

  Model inference = ForInference(model);
  const caffe2::NetDef net = inference.predict_net;
  Runner original(std::move(inference));
  std::vector<Batch> batches = PrepareSamples(original, samples);
  Graph graph = Import(net, batches[0]);
  const Outputs first_outputs = CopyOutputs(graph, original.workspace());
  caffe2::Workspace weights(&original.workspace());
  Normalize(graph, weights, batches[0]);
  ThinSamples(graph, batches);

  RangeSources sources{.overrides = ResolveRanges(graph, options)};
  MarkCandidates(graph, excluded);
  Profile profile = Study(graph, weights, batches, histograms, sources);
  Require(graph, Compare({&first_outputs, 1}, {profile.outputs.data(), 1}), kSameDecibels,
          "the simplified float net");
  ChoosePlacement(graph, profile, sources, methods[0], options.vnni_only);

  Trial best{.params = Prepare(graph, profile, sources, methods[0], options.vnni_only)};
  best.outputs = FitWeights(graph, profile, best.params, batches, weights);
  best.comparison = Compare(profile.outputs, best.outputs);
  for (const ChooseOptions& method : std::span(methods).subspan(1)) {
    Trial trial{.params = ChooseParams(graph, sources, method)};
    trial.outputs = Rerun(graph, trial.params, batches, weights);
    trial.comparison = Compare(profile.outputs, trial.outputs);
    if (trial.comparison.sqnr_db > best.comparison.sqnr_db) best = std::move(trial);
  }
  Require(graph, best.comparison, kBrokenDecibels, "the new net");

  Int8Conversion conversion{Assemble(model, graph, best.params)};
  Runner converted(conversion.model);
  converted.Run(batches[0]);
  const Outputs saved_outputs = CopyOutputs(graph, converted.workspace());
  Require(graph, Compare({best.outputs.data(), 1}, {&saved_outputs, 1}), kSameDecibels,
          "the reloaded net");

  const double batch_size = SampleCount(samples[0]);
  conversion.summary = {.sqnr_db = best.comparison.sqnr_db,
                        .top1_agreement = best.comparison.top1_agreement,
                        .float_seconds = batch_size * SecondsPerSample(original, batches[0]),
                        .int8_seconds = batch_size * SecondsPerSample(converted, batches[0]),
                        .float_bytes = SerializedSize(model),
                        .int8_bytes = SerializedSize(conversion.model)};
  Explain(net, graph, best.params, options, conversion.summary);
  return conversion;
}

}  // namespace quantscope
