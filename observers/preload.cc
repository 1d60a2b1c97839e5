// Observes an unmodified Caffe2 program when this library is loaded with QUANTSCOPE_DUMP set, and
// registers parameters when QUANTSCOPE_REGISTER is. docs/observing.md lists the variables.

#include <unistd.h>

#include <charconv>
#include <cstdlib>

#include "caffe2/utils/string_utils.h"
#include "observers/observation.h"
#include "observers/registration.h"
#include "quant/fail.h"
#include "quant/log.h"

namespace quantscope {
namespace {

std::string Text(const std::string& name, const std::string& otherwise = "") {
  const char* value = std::getenv(("QUANTSCOPE_" + name).c_str());
  return value != nullptr && *value != '\0' ? value : otherwise;
}

template <typename T>
std::optional<T> Number(const std::string& name) {
  const std::string text = Text(name);
  if (text.empty()) return std::nullopt;
  T value = 0;
  const char* end = text.data() + text.size();
  if (const auto [stop, error] = std::from_chars(text.data(), end, value);
      error != std::errc() || stop != end) {
    Fail("QUANTSCOPE_{} is '{}'; allowed is a {}number", name, text,
         std::is_integral_v<T> ? "whole " : "");
  }
  return value;
}

std::vector<std::string> List(const std::string& name) {
  return caffe2::split(',', Text(name), /*ignore_empty=*/true);
}

Statistic StatisticOf(const std::string& name) {
  if (name == "histogram") return Statistic::kHistogram;
  if (name == "min_max") return Statistic::kMinMax;
  if (name == "column_max") return Statistic::kColumnMax;
  Fail("QUANTSCOPE_STATISTIC is '{}'; allowed are histogram, min_max and column_max", name);
}

ObserverOptions OptionsFromEnvironment(std::string path) {
  if (const size_t at = path.find("%p"); at != std::string::npos) {
    path.replace(at, 2, std::to_string(getpid()));
  }
  ObserverOptions options{.path = path,
                          .statistic = StatisticOf(Text("STATISTIC", "histogram")),
                          .include = List("INCLUDE"),
                          .exclude = List("EXCLUDE"),
                          .channel_axis = Number<int>("CHANNEL_AXIS"),
                          .op_filter = Text("OP_FILTER"),
                          .mul_nets = Number<int>("MUL_NETS").value_or(0) != 0};
  options.dump_freq = Number<int>("DUMP_FREQ").value_or(options.dump_freq);
  options.every_nth_run = Number<int>("EVERY_NTH_RUN").value_or(options.every_nth_run);
  options.refresh_seconds = Number<double>("REFRESH_SECONDS").value_or(options.refresh_seconds);
  options.text = {Number<int>("NBINS").value_or(options.text.nbins),
                  Text("DELIMITER", options.text.delimiter)};
  return options;
}

[[gnu::constructor]] void AttachFromEnvironment() {
  try {
    if (const std::string path = Text("DUMP"); !path.empty()) {
      Observation(OptionsFromEnvironment(path)).AttachToNewNets();
    }
    if (const std::string path = Text("REGISTER"); !path.empty()) RegisterParamsOnNewNets(path);
  } catch (const std::exception& error) {
    LogError(fmt::format("{}; the program runs without quantscope", error.what()));
  }
}

}  // namespace
}  // namespace quantscope
