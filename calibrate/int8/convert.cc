#include "calibrate/int8/convert.h"

#include <chrono>
#include <ranges>

#include "calibrate/int8/compare.h"
#include "calibrate/int8/fit.h"
#include "calibrate/int8/import.h"
#include "calibrate/int8/init_net.h"
#include "calibrate/int8/operators.h"
#include "calibrate/int8/plan.h"
#include "calibrate/int8/samples.h"
#include "calibrate/int8/user_net.h"
#include "calibrate/parallel.h"
#include "calibrate/runner.h"
#include "quant/fail.h"

namespace quantscope {
namespace int8 {
namespace {

constexpr double kSameDecibels = 50;  // Between two ways to compute one thing.
constexpr double kPoorDecibels = 12;
constexpr double kBrokenDecibels = 3;

// A view of what the init net made, without the blobs that runs will add. It has its own copy of
// whatever they will change.
std::unique_ptr<caffe2::Workspace> Initialized(Runner& fresh) {
  const caffe2::Workspace& source = fresh.workspace();
  std::unordered_map<std::string, std::string> filled;
  for (const std::string& name : source.Blobs()) {
    if (source.GetBlob(name)->GetRaw()) filled[name] = name;
  }
  std::vector<std::string> state;
  for (const auto& op : fresh.net().debug_def().op()) {
    for (const std::string& name : op.output()) {
      if (TensorIn(source.GetBlob(name)) && filled.erase(name) > 0) state.push_back(name);
    }
  }
  auto view = std::make_unique<caffe2::Workspace>(&source, filled);
  CopyTensors(state, source, *view);
  return view;
}

// The weights are fitted under the first, and the others then get their chance.
std::vector<ChooseOptions> RangeMethods(const Int8Options& options, const Dump& histograms) {
  if (options.method) return {{.method = *options.method, .percentile = options.percentile}};
  if (histograms.ranges_only) return {{.method = Method::kMinMax}};
  return {{.method = Method::kL2},
          {.method = Method::kPercentile, .percentile = 99.999},
          {.method = Method::kMinMax}};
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

size_t SerializedSize(const Model& model) {
  return model.init_net.ByteSizeLong() + model.predict_net.ByteSizeLong();
}

// The fitted net under one range method, on the judging samples.
struct Trial {
  Method method;
  std::vector<QuantParams> params;
  std::vector<Outputs> outputs;
  Comparison comparison;
};

class Converter {
 public:
  Converter(const Model& model, std::span<const Batch> batches, const Int8Options& options)
      : model_(model),
        options_(options),
        excluded_(MatchLayers(model.predict_net, options.float_layers)),
        original_(model),
        weights_(Initialized(original_)),
        samples_(SplitSamples(batches, original_)),
        batch_size_(std::ranges::max(batches | std::views::transform(SampleCount))),
        graph_(Import(original_.net().debug_def(), samples_.typical)) {}

  Int8Conversion Convert(const Dump& histograms) {
    const std::vector<ChooseOptions> methods = RangeMethods(options_, histograms);
    methods[0].Validate();
    RangeSources sources{.overrides = ResolveRanges(graph_, options_)};

    Normalize(graph_, *weights_, samples_.typical);
    SelectSamples(graph_, samples_);
    const std::vector<Outputs> expected = RunInFloat();

    MarkCandidates(graph_, excluded_);
    Profile profile = Study(graph_, *weights_, samples_.fitting, histograms, sources);
    ChoosePlacement(graph_, profile, sources, methods[0], options_.vnni_only);
    const std::vector<QuantParams> params =
        Prepare(graph_, profile, sources, methods[0], options_.vnni_only);
    FitWeights(graph_, profile, params, samples_.fitting, *weights_);

    std::vector<Trial> trials;
    for (const ChooseOptions& method : methods) {
      Trial& trial = trials.emplace_back(method.method, ChooseParams(graph_, sources, method));
      trial.outputs = RunFitted(graph_, trial.params, samples_.judging, *weights_);
      trial.comparison = Compare(expected, trial.outputs);
    }
    return Finish(*std::ranges::max_element(
        trials, {}, [](const Trial& trial) { return trial.comparison.sqnr_db; }));
  }

 private:
  void Require(const Comparison& comparison, double decibels, std::string_view net) const {
    if (comparison.sqnr_db >= decibels) return;
    Fail("the int8 conversion is broken: output '{}' of {} has an SQNR of {:.1f} dB",
         graph_.values[graph_.outputs[comparison.worst_output]].name, net, comparison.sqnr_db);
  }

  // Checks the passes' own runs against a whole net in plain Caffe2.
  void RequireSame(Runner& runner, std::span<const Outputs> outputs, std::string_view net) const {
    runner.Run(samples_.judging[0]);
    const Outputs reference = CopyOutputs(graph_, runner.workspace());
    Require(Compare({&reference, 1}, outputs.first(1)), kSameDecibels, net);
  }

  std::vector<Outputs> RunInFloat() {
    const Program program = Lower(graph_);
    std::vector<Outputs> outputs = RunGraph(graph_, program, *weights_, samples_.judging);
    CopyTensors(program.state, *weights_, original_.workspace());
    RequireSame(original_, outputs, "the simplified float net");
    return outputs;
  }

  std::vector<std::string> Warnings(const Comparison& comparison) const {
    std::vector<std::string> warnings;
    if (std::ranges::none_of(graph_.nodes, &Node::int8)) {
      warnings.push_back(fmt::format(
          "no layer gains from int8 in batches of {}, so the new net is all float", batch_size_));
    }
    if (comparison.sqnr_db < kPoorDecibels) {
      warnings.push_back(fmt::format(
          "output '{}' has an SQNR of only {:.1f} dB; consider keeping layers in float",
          graph_.values[graph_.outputs[comparison.worst_output]].name, comparison.sqnr_db));
    }
    if (comparison.skipped)
      warnings.emplace_back("outputs whose size changed could not be compared with float");
    return warnings;
  }

  Int8Conversion Finish(const Trial& best) {
    Require(best.comparison, kBrokenDecibels, "the new net");
    Int8Conversion conversion{Assemble(model_, graph_, best.params)};
    Runner converted(conversion.model);
    RequireSame(converted, best.outputs, "the reloaded net");
    conversion.summary = {
        .sqnr_db = best.comparison.sqnr_db,
        .top1_agreement = best.comparison.top1_agreement,
        .judged_samples = TotalSamples(samples_.judging),
        .method = best.method,
        .float_seconds = batch_size_ * SecondsPerSample(original_, samples_.typical),
        .int8_seconds = batch_size_ * SecondsPerSample(converted, samples_.typical),
        .float_bytes = SerializedSize(model_),
        .int8_bytes = SerializedSize(conversion.model),
        .warnings = Warnings(best.comparison)};
    Explain(model_.predict_net, graph_, best.params, options_, conversion.summary);
    return conversion;
  }

  const SerialLibraries serial_;
  const Model& model_;
  const Int8Options& options_;
  const std::vector<bool> excluded_;
  Runner original_;
  const std::unique_ptr<caffe2::Workspace> weights_;
  Samples samples_;
  const int64_t batch_size_;
  Graph graph_;
};

}  // namespace
}  // namespace int8

Int8Conversion ConvertToInt8(const Model& model, const Dump& histograms,
                             std::span<const Batch> batches, const Int8Options& options) {
  return int8::Converter(model, batches, options).Convert(histograms);
}

}  // namespace quantscope
