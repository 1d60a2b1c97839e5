#include "calibrate/int8/samples.h"

#include "calibrate/int8/aten.h"
#include "calibrate/int8/cost.h"
#include "calibrate/int8/lane.h"
#include "quant/fail.h"

namespace quantscope::int8 {
namespace {

constexpr int64_t kPartValues = 1 << 18;  // One photo.
constexpr size_t kPartsPerJudge = 4;
constexpr double kPassNanoseconds = 1e9;  // For one float pass, unless that is too few samples.
constexpr double kLeastSamples = 32;
constexpr double kTensorBytes = 256e6;  // One tensor, over all the parts.
constexpr double kOperatorSetupNanoseconds = 30e3;

// The most samples that a part of this batch should hold, or 0 if not every input has one row for
// each sample.
int64_t LargestPart(const Batch& batch) {
  int64_t values = 0;
  for (const auto& [name, tensor] : batch) {
    if (tensor.dim() == 0 || tensor.size(0) != SampleCount(batch) || !tensor.dtype().isScalarType())
      return 0;
    values += tensor.size_from_dim(1);
  }
  return std::max<int64_t>(kPartValues / std::max<int64_t>(values, 1), 1);
}

// Up to `count` samples from `first`; all of them if `count` is 0.
Batch CopyPart(const Batch& batch, int64_t first, int64_t count) {
  Batch part;
  for (const auto& [name, tensor] : batch) {
    const caffe2::Tensor& copy = part[name] =
        count == 0 ? tensor.Clone()
                   : caffe2::Tensor(View(tensor).slice(0, first, first + count).clone());
    if (copy.IsType<float>()) View(copy).nan_to_num_(0, 0, 0);
  }
  return part;
}

Samples Split(std::span<const Batch> batches, int64_t most) {
  Samples samples;
  for (const Batch& batch : batches) {
    const int64_t count = SampleCount(batch);
    const int64_t largest = most > 0 ? LargestPart(batch) : 0;
    if (count > 0 && samples.fitting.empty()) samples.typical = CopyPart(batch, 0, largest);
    const int64_t size = std::min(largest, most);
    for (int64_t first = 0; first < count; first += size > 0 ? size : count) {
      samples.fitting.push_back(CopyPart(batch, first, size));
    }
  }
  return samples;
}

}  // namespace

int64_t TotalSamples(std::span<const Batch> batches) {
  int64_t total = 0;
  for (const Batch& batch : batches) total += SampleCount(batch);
  return total;
}

Samples SplitSamples(std::span<const Batch> batches, Runner& runner) {
  const int64_t total = TotalSamples(batches);
  if (total == 0) Fail("the int8 conversion needs at least one sample");
  Samples samples = Split(batches, std::max<int64_t>(total / (2 * kPartsPerJudge), 1));
  try {
    if (SampleCount(samples.fitting[0]) != SampleCount(samples.typical))
      runner.Run(samples.fitting[0]);
    runner.Run(samples.typical);
  } catch (const BatchRejected&) {
    samples = Split(batches, 0);
    runner.Run(samples.typical);
  }
  return samples;
}

void SelectSamples(const Graph& graph, Samples& samples) {
  std::vector<Batch> parts = std::exchange(samples.fitting, {});
  const double part_size = SampleCount(parts[0]);
  const double share = part_size / graph.samples;
  double nanoseconds = 1;
  double bytes = 1;
  for (const Node& node : graph.nodes) {
    nanoseconds += kOperatorSetupNanoseconds + share * CostOf(graph, node).as_given;
    for (const ValueId value : node.outputs) {
      bytes = std::max(bytes, share * sizeof(float) * graph.values[value].size());
    }
  }
  const double affordable = std::min(
      std::max(kPassNanoseconds / nanoseconds, kLeastSamples / part_size), kTensorBytes / bytes);
  const size_t count = std::min(std::max<size_t>(std::ceil(affordable), 2), parts.size());
  for (size_t index = 0; index < count; ++index) {
    auto& role = index % kPartsPerJudge == 1 ? samples.judging : samples.fitting;
    role.push_back(std::move(parts[index * parts.size() / count]));
  }
  if (samples.judging.empty()) samples.judging.push_back(CopyPart(samples.fitting[0], 0, 0));
}

}  // namespace quantscope::int8
