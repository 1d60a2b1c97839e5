// `quantscope calibrate`.

#include <gflags/gflags.h>
#include <malloc.h>

#include <cstdio>
#include <ranges>

#include "calibrate/calibration.h"
#include "calibrate/cli/command.h"
#include "calibrate/cli/progress.h"
#include "calibrate/cli/read_subject.h"
#include "calibrate/report/report.h"
#include "calibrate/samples/batch_size.h"
#include "calibrate/samples/sample_files.h"
#include "quant/fail.h"

DEFINE_string(model, "", "The float ONNX model");
DEFINE_string(init_net, "", "For Caffe2: the net that fills the weights");
DEFINE_string(predict_net, "", "For Caffe2: the float net");
DEFINE_string(target, "",
              "caffe2 or onnx: the runtime for the int8 net; by default the float net's");
DEFINE_string(data, "", "Samples: .npz or .npy files, or folders of them, separated by commas");
DEFINE_string(test_data, "", "Other samples, in the same form, on which to judge the int8 net");
DEFINE_string(output_dir, "", "The folder for the results");
DEFINE_int32(batch_size, 0, "Samples per run; by default it follows their size");
DEFINE_string(shard, "", "I/N or auto: observes every Nth batch and writes only its histograms");
DEFINE_string(histograms, "", "A dump of this net, which sets the ranges");
DEFINE_bool(int8, true, "Builds the int8 net");
DEFINE_double(min_sqnr, 0, "Asks for the fastest net whose outputs reach this many decibels");
DEFINE_string(float_layers, "", "Patterns of operator names or outputs that stay float");
DEFINE_string(ranges, "", "Ranges to use in the int8 net, as BLOB=MIN:MAX,BLOB=MIN:MAX");
DEFINE_bool(vnni_only, false, "Uses all 8 weight bits, which saturates on CPUs without VNNI");

namespace quantscope {
namespace {

std::vector<std::string> Items(const std::string& list) {
  auto items = list | std::views::split(',') | std::ranges::to<std::vector<std::string>>();
  std::erase(items, "");
  return items;
}

Int8Options Int8OptionsFromFlags(const ChooseOptions& choose) {
  Int8Options options{.percentile = choose.percentile,
                      .vnni_only = FLAGS_vnni_only,
                      .symmetric = choose.grid.symmetric,
                      .float_layers = Items(FLAGS_float_layers)};
  if (FlagGiven("method") || FlagGiven("percentile")) options.method = choose.method;
  if (FlagGiven("min_sqnr")) options.min_sqnr = FLAGS_min_sqnr;
  for (const std::string& item : Items(FLAGS_ranges)) {
    const size_t equals = item.rfind('=');
    const std::string range = equals == std::string::npos ? "" : item.substr(equals + 1);
    auto& [min, max] = options.ranges[item.substr(0, equals)];
    char rest = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the conversion checks them.
    if (std::sscanf(range.c_str(), "%lf:%lf%c", &min, &max, &rest) != 2) {
      Fail("--ranges has '{}'; allowed is BLOB=MIN:MAX", item);
    }
  }
  return options;
}

std::unique_ptr<Subject> SubjectFromFlags() {
  if (FLAGS_model.empty() == (FLAGS_init_net.empty() && FLAGS_predict_net.empty())) {
    Fail("give either --model, or --init_net and --predict_net; see --help");
  }
  if (FLAGS_model.empty()) {
    return ReadCaffe2Subject(RequiredFlag("init_net"), RequiredFlag("predict_net"),
                             FLAGS_target.empty() ? "caffe2" : FLAGS_target);
  }
  if (!FLAGS_target.empty() && FLAGS_target != "onnx")
    Fail("--target is {}; with --model, only onnx is allowed", FLAGS_target);
  return ReadOnnxSubject(FLAGS_model);
}

SampleFiles OpenSamples(const std::string& list, const Subject& subject) {
  const std::vector<std::string> names =
      std::filesystem::exists(list) ? std::vector{list} : Items(list);
  const std::vector<std::filesystem::path> paths(names.begin(), names.end());
  const SampleFiles files(paths, subject, 1);
  return files.Rewound(FlagGiven("batch_size") ? FLAGS_batch_size
                                               : ChooseBatchSize(files, subject));
}

Calibration CalibrateOnFiles(const Subject& subject, CalibrationOptions options) {
  const std::string data = RequiredFlag("data");
  SampleFiles files = OpenSamples(data, subject);
  std::optional<SampleFiles> test_files;
  if (FlagGiven("test_data")) {
    test_files = OpenSamples(RequiredFlag("test_data"), subject);
    options.test_data = [&] { return test_files->Next(); };
  }
  Progress progress(files.total_samples());
  int64_t done = 0;
  const auto next = [&] {
    if (done > 0) progress.Show(done);
    std::optional<Batch> batch = files.Next();
    if (batch) done += SampleCount(*batch);
    return batch;
  };
  try {
    return Calibrate(subject, next, options);
  } catch (const convert::InputsRejected& error) {
    const std::string uneven = files.DescribeUnevenArrays();
    Fail("{}: {}", uneven.empty() ? data : uneven, error.what());
  }
}

// Tensors of a few megabytes are freed and made again all the time. By default malloc hands each
// back to the kernel, whose page faults then take a tenth of the time.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  mallopt(M_TOP_PAD, 64 << 20);
}

int RunCalibration(const std::vector<std::string>& operands) {
  KeepFreedMemory();
  if (!operands.empty()) Fail("unexpected argument '{}'; see --help", operands.front());
  if (FlagGiven("batch_size") && FLAGS_batch_size < 1) {
    Fail("--batch_size is {}; allowed are 1 or more", FLAGS_batch_size);
  }
  CalibrationOptions options{.output_dir = RequiredFlag("output_dir"),
                             .choose = ChooseOptionsFromFlags(),
                             .histograms = FLAGS_histograms,
                             .net_files = {FLAGS_model, FLAGS_init_net, FLAGS_predict_net}};
  options.int8 = FLAGS_int8 ? std::optional(Int8OptionsFromFlags(options.choose)) : std::nullopt;
  if (!FLAGS_shard.empty()) options.shard = Shard::Parse(FLAGS_shard);

  const Calibration result = CalibrateOnFiles(*SubjectFromFlags(), options);
  Print(fmt::format("{} tensors, {} samples\n", result.histograms.tensors.size(), result.samples));
  if (result.summary) Print(FormatSummary(*result.summary));
  const std::string last = options.shard ? options.shard->FileName() : "report.html";
  Print(fmt::format("See {}\n", (options.output_dir / last).string()));
  return 0;
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  return quantscope::Run(
      {"calibrate --model=FILE --data=FILE --output_dir=DIR [FLAGS]\n"
       "       quantscope calibrate --init_net=FILE --predict_net=FILE --data=FILE "
       "--output_dir=DIR [FLAGS]",
       "Runs the samples through the float net. Writes histograms.json, histograms.txt, "
       "qparams.txt,\n"
       "report.html, int8_params.json and the int8 net: int8.onnx, or int8_init_net.pb and\n"
       "int8_predict_net.pb.\n"
       "--bits, --symmetric and --power_of_two shape qparams.txt, and --symmetric int8.onnx too.\n"
       "Unless --method is given, the int8 net takes the method that serves it best.",
       {"model", "init_net", "predict_net", "target", "data", "test_data", "output_dir",
        "batch_size", "shard", "histograms", "int8", "min_sqnr", "float_layers", "ranges",
        "vnni_only"},
       true,
       quantscope::RunCalibration},
      argc, argv);
}
