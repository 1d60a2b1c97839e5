#include "calibrate/output_folder.h"

#include <array>
#include <fstream>
#include <list>

#include "quant/fail.h"
#include "quant/file.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

// A data file comes before its model, which says whose it is.
constexpr std::array kResults{"int8_init_net.pb", "int8_predict_net.pb", "int8.onnx.data",
                              "int8.onnx",        "float.onnx.data",     "float.onnx",
                              "int8_params.json", "report.html"};

// An ONNX file starts with its version, in two bytes, and then names its producer.
bool WasTranslatedByUs(const fs::path& model) {
  constexpr std::string_view kProducer = "\x12\x0Aquantscope";
  std::array<char, 2 + kProducer.size()> start{};
  std::ifstream(model, std::ios::binary).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()).ends_with(kProducer);
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, std::vector<fs::path> inputs)
    : path_(std::move(path)), inputs_(std::move(inputs)) {
  if (path_.empty()) return;
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) Fail("cannot create {}: {}", path_.string(), error.message());
  CheckWritable(path_ / "histograms.json");
}

bool OutputFolder::HoldsOldResult(std::string_view name) const {
  if (name.ends_with(".data")) name.remove_suffix(5);
  const fs::path file = path_ / name;
  std::error_code absent;
  const bool is_input = std::ranges::any_of(
      inputs_, [&](const fs::path& input) { return fs::equivalent(input, file, absent); });
  // Users give their own models that name too.
  return !is_input && (name != "float.onnx" || WasTranslatedByUs(file));
}

void OutputFolder::Write(const convert::Files& files) const { Write(files, /*starts_over=*/false); }

void OutputFolder::StartOver(const convert::Files& files) const {
  Write(files, /*starts_over=*/true);
}

void OutputFolder::Write(const convert::Files& files, bool starts_over) const {
  if (path_.empty()) return;
  std::list<StagedFile> staged;
  for (const auto& [name, bytes] : files) staged.emplace_back(path_ / name, bytes);
  for (const char* name : kResults) {
    std::error_code error;
    if (starts_over && HoldsOldResult(name)) fs::remove(path_ / name, error);
    if (error) Fail("cannot remove the old {}: {}", (path_ / name).string(), error.message());
  }
  for (StagedFile& file : staged) file.Commit();
}

}  // namespace quantscope
