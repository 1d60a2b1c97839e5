#include "calibrate/cli/command.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <cstdio>

#include "quant/fail.h"
#include "quant/log.h"

DEFINE_string(method, "l2", "How ranges are chosen: min_max, l2, l1, kl or percentile");
DEFINE_int32(bits, 8, "Bits of the quantized values, 2 to 16");
DEFINE_bool(symmetric, false, "Puts zero at the middle level for tensors with both signs");
DEFINE_bool(power_of_two, false, "Makes every scale a power of two");
DEFINE_double(percentile, 99.99, "The share of values, in percent, that percentile covers");

namespace quantscope {
namespace {

std::vector<std::string> FlagsOf(const Command& command) {
  std::vector<std::string> flags = command.flags;
  if (command.chooses) {
    flags.insert(flags.end(), {"method", "bits", "symmetric", "power_of_two", "percentile"});
  }
  return flags;
}

std::string Help(const Command& command) {
  std::string help = fmt::format("Usage: quantscope {}\n\n{}\n\n", command.usage, command.summary);
  for (const std::string& name : FlagsOf(command)) {
    const gflags::CommandLineFlagInfo flag = gflags::GetCommandLineFlagInfoOrDie(name.c_str());
    const std::string value =
        flag.type == "double" ? fmt::to_string(std::stod(flag.default_value)) : flag.default_value;
    const bool plain = value.empty() || value == "false" || value == "0";
    help +=
        fmt::format("  --{:<14}{}{}\n", name, flag.description, plain ? "" : " [" + value + "]");
  }
  return help;
}

void RejectOtherFlags(const Command& command) {
  const std::vector<std::string> ours = FlagsOf(command);
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  for (const gflags::CommandLineFlagInfo& flag : flags) {
    if (flag.is_default || flag.name == "flagfile" ||
        flag.filename.find("glog") != std::string::npos)
      continue;
    if (!std::ranges::contains(ours, flag.name)) Fail("this command has no flag --{}", flag.name);
  }
}

}  // namespace

int Run(const Command& command, int argc, char** argv) {
  try {
    const auto asks_for_help = [](std::string_view word) {
      return word == "-h" || word.starts_with("--help") || word == "-help";
    };
    if (std::any_of(argv + 1, argv + argc, asks_for_help)) {
      Print(Help(command));
      return 0;
    }
    gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
    RejectOtherFlags(command);
    LogToStderr();
    return command.run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    LogToStderr();
    LogError(error.what());
    return 1;
  }
}

bool FlagGiven(const std::string& name) {
  return !gflags::GetCommandLineFlagInfoOrDie(name.c_str()).is_default;
}

std::string RequiredFlag(const std::string& name) {
  std::string value = gflags::GetCommandLineFlagInfoOrDie(name.c_str()).current_value;
  if (value.empty()) Fail("--{} is required; see --help", name);
  return value;
}

ChooseOptions ChooseOptionsFromFlags() {
  return ChooseOptions::Parse(
      FlagGiven("method") ? std::optional(FLAGS_method) : std::nullopt,
      FlagGiven("percentile") ? std::optional(FLAGS_percentile) : std::nullopt,
      {FLAGS_bits, FLAGS_symmetric, FLAGS_power_of_two});
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    Fail("cannot write to standard output");
  }
}

}  // namespace quantscope
