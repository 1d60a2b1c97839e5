#include "calibrate/calibration.h"

#include "calibrate/given_histograms.h"
#include "calibrate/output_folder.h"
#include "calibrate/report/report.h"
#include "calibrate/samples/input_adapter.h"
#include "convert/parallel.h"
#include "convert/passes/compare.h"
#include "convert/passes/independence.h"
#include "quant/dump_file.h"
#include "quant/fail.h"
#include "quant/json_format.h"
#include "quant/log.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

// Tells the short batches, such as the last of a file, that a net built for one size cannot take.
// They are tried apart, because a run that fails under observation would leave half its counts.
class ShortBatches {
 public:
  explicit ShortBatches(const Subject& subject) : subject_(subject) {}

  bool LeavesOut(const Batch& batch) {
    if (first_.empty()) first_ = batch;
    if (takes_short_ || SampleCount(batch) >= SampleCount(first_) || !HasOneRowPerSample(batch) ||
        !CanJoin(first_, batch))
      return false;
    takes_short_ = convert::Accepts(*subject_.source().stored()->Load(),
                                    SliceSamples(first_, 0, SampleCount(batch)));
    left_out_ += takes_short_ ? 0 : SampleCount(batch);
    return !takes_short_;
  }

  std::string Warning() const {
    if (left_out_ == 0) return "";
    return fmt::format("{} samples were left out, because the net takes only whole batches of {}",
                       left_out_, SampleCount(first_));
  }

 private:
  const Subject& subject_;
  Batch first_;
  bool takes_short_ = false;
  int64_t left_out_ = 0;
};

void CheckTranslation(const Subject& original, const Subject& translated,
                      std::span<const Batch> batches) {
  const auto ours = original.source().stored()->Load();
  const auto theirs = translated.source().stored()->Load();
  for (const Batch& given : batches) {
    const Batch batch = WithFiniteValues(given);
    const std::vector<Tensor> expected = ours->Run(batch);
    const std::vector<Tensor> actual = theirs->Run(batch);
    for (size_t output = 0; output < expected.size(); ++output) {
      if (!expected[output].defined() || convert::AreAlike(expected[output], actual[output]))
        continue;
      Fail(
          "the net cannot be translated: output {} differs between Caffe2 and ONNX Runtime, given "
          "{}",
          output, Describe(batch));
    }
  }
}

// A dump that is exact outranks a text copy of itself.
bool HoldsExactDump(const fs::path& folder, const Subject& subject) {
  try {
    subject.CheckDump(ReadDump(folder / "histograms.json"));
    return true;
  } catch (const Error&) {
    return false;
  }
}

class Job {
 public:
  Job(const Subject& subject, const CalibrationOptions& options)
      : subject_(subject),
        options_(options),
        folder_(options.output_dir, options.net_files),
        converts_(options.int8 && !options.shard),
        observes_(options.histograms.empty()) {
    if (converts_) subject.CheckConvertible();
    if (options.test_data) TryTestData();
    if (observes_) return;
    result_.histograms = ReadDump(options.histograms);
    subject.CheckDump(result_.histograms);
    Warn(result_.histograms.MissingShards());
  }

  Calibration Run(const BatchSource& batches) && {
    Gather(batches);
    for (const std::string& warning : dump().Warnings()) LogWarning(warning);
    if (options_.shard) {
      folder_.Write({{options_.shard->FileName(), FormatJson(dump())}});
      return std::move(result_);
    }
    SaveHistograms();
    if (translation_) AddNet(*translation_->subject->source().stored(), "float");
    if (converts_) Convert();
    result_.report =
        FormatReport(dump(), options_.choose, result_.summary ? &*result_.summary : nullptr);
    convert::Files files{{"report.html", result_.report}};
    if (result_.summary) {
      files.emplace_back(kDeploymentFile,
                         FormatDeployment({dump().fingerprint,
                                           std::max<int64_t>(input_values_ / result_.samples, 1),
                                           result_.summary->tensors}));
    }
    const size_t nets = result_.nets.size();
    std::ranges::move(files, std::back_inserter(result_.nets));
    folder_.Write(result_.nets);
    result_.nets.resize(nets);
    return std::move(result_);
  }

 private:
  const Dump& dump() const { return result_.histograms; }
  const Subject& converted() const { return translation_ ? *translation_->subject : subject_; }

  void Warn(const std::string& warning) {
    if (warning.empty()) return;
    LogWarning(warning);
    warnings_.push_back(warning);
  }

  // Its first batch is run at once, so that a mistake does not wait for the end of the job.
  void TryTestData() {
    if (!converts_) Fail("test data judges the int8 net, and none is being built");
    next_test_batch_ = options_.test_data();
    if (!next_test_batch_) Fail("the test data holds no samples");
    next_test_batch_ = adapter_.Adapt(std::move(*next_test_batch_));
    try {
      subject_.source().stored()->Load()->Run(*next_test_batch_);
    } catch (const convert::InputsRejected& error) {
      Fail("the net does not take the test data: {}", error.what());
    }
  }

  std::optional<Batch> NextTestBatch(ShortBatches& short_batches) {
    while (next_test_batch_) {
      Batch batch = adapter_.Adapt(*std::exchange(next_test_batch_, options_.test_data()));
      if (!short_batches.LeavesOut(batch)) return batch;
    }
    return std::nullopt;
  }

  void Start(const Batch& first) {
    if (!options_.shard) translation_ = TranslationOf(first);
    // The conversion needs the extremes of each channel, which no dump holds.
    if (converts_) for_conversion_ = converted().Observe(first, &evidence_.extremes);
    if (observes_ && (!converts_ || translation_)) for_dump_ = subject_.Observe(first, nullptr);
  }

  std::optional<Translation> TranslationOf(const Batch& first) const {
    std::optional<Translation> translation = subject_.Translate(first);
    if (translation) CheckTranslation(subject_, *translation->subject, {&first, 1});
    return translation;
  }

  void Gather(const BatchSource& batches) {
    const Shard shard = options_.shard.value_or(Shard());
    ShortBatches short_batches(subject_);
    uint64_t data_hash = 0;  // A sum, so that the order of the batches changes no byte.
    int64_t index = 0;
    while (std::optional<Batch> batch = batches()) {
      InterruptCheck::Poll();
      batch = adapter_.Adapt(std::move(*batch));
      if (index == 0) Start(*batch);
      if (short_batches.LeavesOut(*batch)) continue;
      data_hash += ContentHash(*batch);
      if (!shard.Holds(index++)) continue;
      if (for_dump_) for_dump_->Add(*batch);
      if (for_conversion_) for_conversion_->Add(*batch);
      result_.samples += SampleCount(*batch);
      for (const auto& [name, tensor] : *batch) input_values_ += tensor.size();
      if (converts_) evidence_.kept.Offer(std::move(*batch));
    }
    if (index == 0) Fail("there are no samples to calibrate on");
    Warn(short_batches.Warning());
    if (for_conversion_) evidence_.histograms = std::exchange(for_conversion_, nullptr)->Finish();
    if (!observes_) return;
    result_.histograms =
        for_dump_ ? std::exchange(for_dump_, nullptr)->Finish() : evidence_.histograms;
    result_.histograms.run_set = RunSet::OfData(data_hash, shard.index, shard.count);
  }

  void SaveHistograms() const {
    if (options_.output_dir.empty()) return;
    convert::Files files{
        {"histograms.txt", FormatText(dump())},
        {"qparams.txt", FormatQparams(dump(), ChooseAll(dump(), options_.choose))}};
    if (!dump().fingerprint.empty() || !HoldsExactDump(options_.output_dir, subject_)) {
      files.emplace_back("histograms.json", FormatJson(dump()));
    }
    folder_.StartOver(files);
  }

  void AddNet(const convert::StoredNet& net, std::string_view stem) {
    std::ranges::move(net.Serialize(stem), std::back_inserter(result_.nets));
  }

  void Convert() {
    const std::map<std::string, TensorKey> keys =
        translation_ ? translation_->keys : decltype(keys)();
    if (translation_) {
      const std::vector<Batch> kept = evidence_.kept.batches();
      CheckTranslation(subject_, converted(),
                       std::span(kept).first(std::min<size_t>(kept.size(), 3)));
    }
    const std::string disagreement =
        observes_ ? "" : AdoptHistograms(dump(), keys, evidence_.histograms);
    Warn(disagreement);
    ShortBatches short_batches(subject_);
    const BatchSource test_data = [&] { return NextTestBatch(short_batches); };
    convert::Conversion conversion;
    try {
      conversion = convert::ConvertToInt8(converted().source(), evidence_, *options_.int8,
                                          options_.test_data ? test_data : nullptr);
    } catch (const Error& error) {
      if (disagreement.empty()) throw;
      Fail("{}; {}", disagreement, error.what());
    }
    AddNet(*conversion.net, "int8");
    ConversionSummary& summary = result_.summary.emplace(std::move(conversion.summary));
    summary.warnings.insert(summary.warnings.begin(), warnings_.begin(), warnings_.end());
    summary.float_bytes = subject_.source().stored()->bytes();
    for (DeployedTensor& tensor : summary.tensors) {
      if (keys.contains(tensor.key.blob)) tensor.key = keys.at(tensor.key.blob);
    }
    summary.params = ByKey(summary.tensors, &DeployedTensor::params);
  }

  const Subject& subject_;
  const CalibrationOptions& options_;
  const OutputFolder folder_;
  const bool converts_;
  const bool observes_;  // Or else the dump is given.
  std::optional<Translation> translation_;
  convert::Evidence evidence_;
  std::unique_ptr<Gatherer>
      for_conversion_;  // It serves the dump too, unless the net was translated.
  std::unique_ptr<Gatherer> for_dump_;
  int64_t input_values_ = 0;
  InputAdapter adapter_{subject_};
  std::optional<Batch> next_test_batch_;
  std::vector<std::string> warnings_;
  Calibration result_;
};

}  // namespace

Calibration Calibrate(const Subject& subject, const BatchSource& batches,
                      const CalibrationOptions& options) {
  options.choose.Validate();
  if (options.shard && !options.histograms.empty())
    Fail("a shard gathers histograms, so it cannot also be given them");
  return Job(subject, options).Run(batches);
}

}  // namespace quantscope
