// The `quantscope` command. Only `calibrate` needs a runtime, so it is a program of its own and the
// other subcommands start without loading one.

#include <gflags/gflags.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <set>

#include "calibrate/cli/command.h"
#include "calibrate/drift/drift_report.h"
#include "calibrate/report/report.h"
#include "quant/dump_file.h"
#include "quant/fail.h"
#include "quant/file.h"
#include "quant/log.h"

DEFINE_string(output, "", "The file to write");

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Operands = std::vector<std::string>;

constexpr std::string_view kOverview = R"(Usage: quantscope COMMAND [--help]

  calibrate  Runs samples through a net; writes histograms, parameters, an int8 net and a report
  qparams    Prints quantization parameters for a dump
  merge      Adds up dumps of one net
  report     Draws a dump as an HTML page
  drift      Says whether a deployed net's ranges still fit its data
)";

void WarnOfMissingShards(const Dump& dump) {
  if (const std::string missing = dump.MissingShards(); !missing.empty()) LogWarning(missing);
}

Dump ReadOnlyOperand(const Operands& operands) {
  if (operands.size() != 1) Fail("give one dump file; see --help");
  Dump dump = ReadDump(operands.front());
  WarnOfMissingShards(dump);
  return dump;
}

int PrintQparams(const Operands& operands) {
  const ChooseOptions options = ChooseOptionsFromFlags();
  const Dump dump = ReadOnlyOperand(operands);
  for (const std::string& warning : dump.Warnings()) LogWarning(warning);
  Print(FormatQparams(dump, ChooseAll(dump, options)));
  return 0;
}

int Merge(const Operands& operands) {
  const fs::path output = RequiredFlag("output");
  const std::vector<fs::path> paths(operands.begin(), operands.end());
  std::set<fs::path> distinct;
  for (const fs::path& path : paths) {
    if (!distinct.insert(fs::weakly_canonical(path)).second) {
      Fail("{} is given twice, and would count double", path.string());
    }
  }
  Dump sum = MergeDumps(paths);
  WriteDump(sum, output);
  sum.source = output;
  WarnOfMissingShards(sum);
  return 0;
}

void RefuseToOverwrite(const fs::path& output, const Operands& operands) {
  for (const std::string& operand : operands) {
    if (std::error_code absent; fs::equivalent(output, operand, absent)) {
      Fail("the report would overwrite the dump {}", output.string());
    }
  }
}

int Report(const Operands& operands) {
  const fs::path output = RequiredFlag("output");
  const ChooseOptions options = ChooseOptionsFromFlags();
  const Dump dump = ReadOnlyOperand(operands);
  RefuseToOverwrite(output, operands);
  WriteFile(output, FormatReport(dump, options));
  return 0;
}

int JudgeDrift(const Operands& operands) {
  constexpr int kDoesNotFit = 3;
  if (operands.size() < 2) Fail("give a calibration's folder and at least one dump; see --help");
  if (FlagGiven("output")) {
    RefuseToOverwrite(FLAGS_output, operands);
    CheckWritable(RequiredFlag("output"));
  }
  const std::vector<fs::path> paths =
      InOrderOfTime(std::vector<fs::path>(operands.begin() + 1, operands.end()));
  const Drift drift = MeasureDrift(Baseline::Read(operands.front()), paths.size(),
                                   [&](size_t i) { return ReadDump(paths[i]); });
  if (FlagGiven("output")) WriteFile(FLAGS_output, FormatDriftPage(drift));
  Print(FormatDriftText(drift));
  return drift.fits() ? 0 : kDoesNotFit;
}

int Main(int argc, char** argv) {
  const std::map<std::string_view, Command> commands = {
      {"qparams",
       {"qparams DUMP [FLAGS]",
        "Prints a line for each operator output:\n"
        "op_index op_type output_index blob lo hi scale zero_point bits",
        {},
        true,
        PrintQparams}},
      {"merge",
       {"merge DUMP... --output=FILE",
        "Adds up dumps of one net, in any order. JSON dumps merge exactly, and are refused if two\n"
        "of them hold the same runs.",
        {"output"},
        false,
        Merge}},
      {"report",
       {"report DUMP --output=FILE [FLAGS]",
        "Writes one HTML page with each tensor's histogram, range and error.",
        {"output"},
        true,
        Report}},
      {"drift",
       {"drift CALIBRATION DUMP... [--output=FILE]",
        "Says whether a net's ranges still fit its data, and which tensor moved first. "
        "CALIBRATION\n"
        "is the output folder of calibrate, or a dump. The other dumps are of the int8 net or the\n"
        "float one. --output also draws each tensor over time, as an HTML page.\n"
        "Exits with 0 if the ranges fit, 3 if they do not, and 1 on an error.",
        {"output"},
        false,
        JudgeDrift}}};

  const std::string_view name = argc > 1 ? argv[1] : "";
  if (commands.contains(name)) return Run(commands.at(name), argc - 1, argv + 1);
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    Print(name == "--version" ? "quantscope " QUANTSCOPE_VERSION "\n" : kOverview);
    return 0;
  }
  LogToStderr();
  if (name == "calibrate") {
    const fs::path program =
        fs::read_symlink("/proc/self/exe").replace_filename("quantscope-calibrate");
    execv(program.c_str(), argv + 1);
    LogError("calibrate needs Caffe2 (pytorch 1.10) or ONNX Runtime, and this copy has neither");
  } else {
    LogError(
        fmt::format("{}; the commands are calibrate, qparams, merge, report and drift",
                    name.empty() ? "give a command" : fmt::format("unknown command '{}'", name)));
  }
  return 1;
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) { return quantscope::Main(argc, argv); }
