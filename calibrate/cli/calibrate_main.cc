// `quantscope calibrate`.

#include <gflags/gflags.h>

#include <cstdio>

#include "caffe2/core/logging.h"
#include "caffe2/utils/string_utils.h"
#include "calibrate/calibration.h"
#include "calibrate/cli/command.h"
#include "calibrate/cli/progress.h"
#include "calibrate/report.h"
#include "calibrate/runner.h"
#include "calibrate/sample_files.h"
#include "quant/fail.h"

DEFINE_string(init_net, "", "The net that fills the weights");
DEFINE_string(predict_net, "", "The float net");
DEFINE_string(data, "", "Samples: .npz or .npy files, or folders of them, separated by commas");
DEFINE_string(output_dir, "", "The folder for the results");
DEFINE_int32(batch_size, 0, "Samples per run; by default it follows their size");
DEFINE_string(shard, "", "I/N or auto: observes every Nth batch and writes only its histograms");
DEFINE_string(histograms, "", "A dump of this net, used in place of observing the data");
DEFINE_bool(int8, true, "Builds the int8 net");
DEFINE_string(float_layers, "", "Patterns of operator names or outputs that stay float");
DEFINE_string(ranges, "", "Ranges to use in the int8 net, as BLOB=MIN:MAX,BLOB=MIN:MAX");
DEFINE_bool(vnni_only, false, "Uses all 8 weight bits, which saturates on CPUs without VNNI");

namespace quantscope {
namespace {

std::vector<std::string> Items(const std::string& list) {
  return caffe2::split(',', list, /*ignore_empty=*/true);
}

Int8Options Int8OptionsFromFlags(const ChooseOptions& choose) {
  Int8Options options{.percentile = choose.percentile,
                      .vnni_only = FLAGS_vnni_only,
                      .float_layers = Items(FLAGS_float_layers)};
  if (FlagGiven("method") || FlagGiven("percentile")) options.method = choose.method;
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

Calibration CalibrateOnFiles(const Model& model, const CalibrationOptions& options,
                             int64_t batch_size) {
  const std::string data = RequiredFlag("data");
  const std::vector<std::string> names =
      std::filesystem::exists(data) ? std::vector{data} : Items(data);
  SampleFiles files({names.begin(), names.end()}, model, batch_size);
  Progress progress(files.total_samples());
  int64_t done = 0;
  const auto next = [&] {
    if (done > 0) progress.Show(done);
    std::optional<Batch> batch = files.Next();
    if (batch) done += SampleCount(*batch);
    return batch;
  };
  try {
    return Calibrate(model, next, options);
  } catch (const BatchRejected& error) {
    // Many nets are exported with a batch of one built in.
    if (batch_size == 0 && files.batch_size() > 1 && !options.shard && done <= files.batch_size()) {
      return CalibrateOnFiles(model, options, 1);
    }
    Fail("{}: {}", data, error.what());
  } catch (const c10::Error& error) {
    Fail("{}", error.msg().substr(0, error.msg().find('\n')));  // Without its backtrace.
  }
}

void RunCalibration(const std::vector<std::string>& operands) {
  if (!operands.empty()) Fail("unexpected argument '{}'; see --help", operands.front());
  if (FlagGiven("batch_size") && FLAGS_batch_size < 1) {
    Fail("--batch_size is {}; allowed are 1 or more", FLAGS_batch_size);
  }
  CalibrationOptions options{.output_dir = RequiredFlag("output_dir"),
                             .choose = ChooseOptionsFromFlags(),
                             .histograms = FLAGS_histograms};
  options.int8 = FLAGS_int8 ? std::optional(Int8OptionsFromFlags(options.choose)) : std::nullopt;
  if (!FLAGS_shard.empty()) options.shard = Shard::Parse(FLAGS_shard);
  const Model model{ReadNet(RequiredFlag("init_net")), ReadNet(RequiredFlag("predict_net"))};

  const Calibration result = CalibrateOnFiles(model, options, FLAGS_batch_size);
  Print(fmt::format("{} tensors, {} samples\n", result.histograms.tensors.size(), result.samples));
  if (result.int8) Print(FormatSummary(result.int8->summary));
  const std::string last = options.shard ? options.shard->FileName() : "report.html";
  Print(fmt::format("See {}\n", (options.output_dir / last).string()));
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  FLAGS_caffe2_log_level = 3;  // We put its errors in our own words.
  return quantscope::Run(
      {"calibrate --init_net=FILE --predict_net=FILE --data=FILE --output_dir=DIR [FLAGS]",
       "Runs the samples through the float net, and writes histograms.json, histograms.txt,\n"
       "qparams.txt, int8_init_net.pb, int8_predict_net.pb and report.html.\n"
       "--bits, --symmetric and --power_of_two shape qparams.txt. Unless --method is given, the\n"
       "int8 net takes the method that serves it best.",
       {"init_net", "predict_net", "data", "output_dir", "batch_size", "shard", "histograms",
        "int8", "float_layers", "ranges", "vnni_only"},
       true,
       quantscope::RunCalibration},
      argc, argv);
}
