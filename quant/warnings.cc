#include "quant/warnings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace quantscope {
namespace {

using Tensors = std::vector<const TensorRecord*>;

bool Shows(const Histogram& histogram, Oddity oddity) {
  if (oddity == Oddity::kEmpty) return histogram.count() == 0;
  if (oddity == Oddity::kConstant) return histogram.min() == histogram.max();
  return histogram.nan_count() != 0 || histogram.inf_count() != 0;
}

std::string OwnLine(const TensorRecord& tensor, Oddity oddity) {
  const Histogram& histogram = tensor.histogram;
  const std::string subject = "Histogram of " + Describe(tensor.key);
  if (oddity == Oddity::kEmpty) return subject + " is empty";
  if (oddity == Oddity::kConstant) {
    return fmt::format("{0} has an empty range: min {1:g} and max {1:g}", subject, histogram.min());
  }
  return fmt::format("{} leaves out {} NaN and {} inf values", subject, histogram.nan_count(),
                     histogram.inf_count());
}

std::string SharedLine(const Tensors& tensors, Oddity oddity) {
  std::vector<std::string> names;
  uint64_t nans = 0;
  uint64_t infinities = 0;
  for (const TensorRecord* tensor : tensors) {
    names.push_back(Describe(tensor->key));
    nans += tensor->histogram.nan_count();
    infinities += tensor->histogram.inf_count();
  }
  std::string finding = fmt::format("leave out {} NaN and {} inf values", nans, infinities);
  if (oddity == Oddity::kEmpty) finding = "are empty";
  if (oddity == Oddity::kConstant) finding = "have an empty range";
  return fmt::format("Histograms of {} tensors {}: {}", tensors.size(), finding, ListNames(names));
}

}  // namespace

bool IsBookkeeping(const TensorRecord& tensor) {
  // Each operator, with the first of its outputs that holds no activations. This also serves files
  // that do not record a tensor's type, and outputs that inference leaves unwritten.
  constexpr std::pair<std::string_view, int> kOutputs[] = {
      {"Shape", 0},   {"Size", 0},    {"Concat", 1},    {"DepthConcat", 1},  {"Reshape", 1},
      {"Dropout", 1}, {"MaxPool", 1}, {"SpatialBN", 1}, {"Int8Concat", 1},   {"Int8Reshape", 1},
      {"TopK", 1},    {"LRN", 1},     {"LayerNorm", 1}, {"InstanceNorm", 1}, {"GroupNorm", 1}};
  return tensor.integral || std::ranges::any_of(kOutputs, [&](const auto& outputs) {
           return outputs.first == tensor.op_type && tensor.output_index >= outputs.second;
         });
}

std::vector<std::string> WarningsAbout(
    std::span<const TensorRecord* const> tensors,
    const std::function<bool(const TensorRecord&, Oddity)>& wanted) {
  std::vector<std::string> lines;
  for (const Oddity oddity : {Oddity::kEmpty, Oddity::kConstant, Oddity::kNotFinite}) {
    Tensors odd;
    std::ranges::copy_if(tensors, std::back_inserter(odd), [&](const TensorRecord* tensor) {
      return Shows(tensor->histogram, oddity) && !IsBookkeeping(*tensor) &&
             (!wanted || wanted(*tensor, oddity));
    });
    if (odd.size() >= kManyTensors) {
      lines.push_back(SharedLine(odd, oddity));
    } else {
      for (const TensorRecord* tensor : odd) lines.push_back(OwnLine(*tensor, oddity));
    }
  }
  return lines;
}

std::string ListNames(std::span<const std::string> names) {
  constexpr size_t kMostNames = 12;
  if (names.size() <= kMostNames) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.first(kMostNames), ", "),
                     names.size() - kMostNames);
}

}  // namespace quantscope
