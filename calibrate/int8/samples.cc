#include "calibrate/int8/samples.h"

#include <ATen/ATen.h>

#include "calibrate/int8/cost.h"
#include "calibrate/int8/lane.h"

namespace quantscope::int8 {
namespace {

constexpr int64_t kBatchValues = 1 << 18;  // One photo.
constexpr double kTensorBytes = 256e6;     // One tensor, over all the batches.
constexpr double kOperatorSetupNanoseconds = 30e3;

// How many samples to put in each part, or 0 if the inputs are not plainly one row to a sample.
int64_t PartSize(const Batch& batch) {
  int64_t values = 0;
  for (const auto& [name, tensor] : batch) {
    if (!tensor.IsType<float>() || tensor.dim() == 0 || tensor.size(0) != SampleCount(batch))
      return 0;
    values += tensor.size_from_dim(1);
  }
  return std::max<int64_t>(kBatchValues / std::max<int64_t>(values, 1), 1);
}

caffe2::Tensor FiniteCopy(const at::Tensor& floats) {
  return caffe2::Tensor(at::nan_to_num(floats, 0, 0, 0));
}

}  // namespace

std::vector<Batch> CopySamples(std::span<const Batch> batches, bool split) {
  std::vector<Batch> copies;
  for (const Batch& batch : batches) {
    const int64_t count = SampleCount(batch);
    const int64_t part = split && count > 0 ? PartSize(batch) : 0;
    for (int64_t first = 0; first < count; first += part > 0 ? part : count) {
      Batch& copy = copies.emplace_back();
      for (const auto& [name, tensor] : batch) {
        copy[name] = part > 0 ? FiniteCopy(View(tensor).slice(0, first, first + part))
                     : tensor.IsType<float>() ? FiniteCopy(View(tensor))
                                              : tensor.Clone();
      }
    }
  }
  return copies;
}

void ThinSamples(const Graph& graph, std::vector<Batch>& batches) {
  const double kPassNanoseconds = 2e9;
  const double kLeastSamples = 24.0;
  double nanoseconds = 1;
  double bytes = 1;
  for (const Node& node : graph.nodes) {
    nanoseconds += kOperatorSetupNanoseconds + CostOf(graph, node).as_given;
    for (const ValueId value : node.outputs) {
      bytes = std::max<double>(bytes, sizeof(float) * graph.values[value].size());
    }
  }
  const double affordable =
      std::min(std::max(kPassNanoseconds / nanoseconds, kLeastSamples / SampleCount(batches[0])),
               kTensorBytes / bytes);
  const size_t count = std::min(static_cast<size_t>(std::ceil(affordable)), batches.size());
  for (size_t index = 1; index < count; ++index) {
    batches[index].swap(batches[index * batches.size() / count]);
  }
  batches.resize(count);
}

}  // namespace quantscope::int8
