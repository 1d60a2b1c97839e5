#include "calibrate/gatherer.h"

#include <fmt/ranges.h>

#include <ranges>

#include "calibrate/parallel.h"
#include "observers/net_layout.h"
#include "quant/fail.h"

namespace quantscope {
namespace {

std::vector<std::string> InputNames(const Batch& batch) {
  const auto names = std::views::keys(batch);
  return {names.begin(), names.end()};
}

// Whether a run may depend on those before it: the net writes what it reads from the init net, or
// draws from a seeded generator.
bool CarriesState(const caffe2::NetDef& net, const Batch& batch) {
  std::set<std::string> kept;
  for (const ExternalRead& read : ExternalReads(net)) {
    if (!batch.contains(read.blob)) kept.insert(read.blob);
  }
  return net.device_option().has_random_seed() ||
         std::ranges::any_of(net.op(), [&](const auto& op) {
           return op.device_option().has_random_seed() ||
                  std::ranges::any_of(op.output(),
                                      [&](const auto& blob) { return kept.contains(blob); });
         });
}

size_t AffordableCopies(const caffe2::Workspace& used) {
  constexpr size_t kLeastBytes = size_t{4} << 20;  // A smaller net gains less than threads cost.
  constexpr size_t kTotalBytes = size_t{2} << 30;
  size_t bytes = 0;
  for (const std::string& name : used.Blobs()) {
    const caffe2::Blob& blob = *used.GetBlob(name);
    if (blob.IsType<caffe2::Tensor>()) bytes += blob.Get<caffe2::Tensor>().storage().nbytes();
  }
  return bytes < kLeastBytes ? 1 : std::clamp<size_t>(kTotalBytes / bytes, 1, WorkerCount());
}

}  // namespace

Gatherer::Gatherer(const Model& model, const Batch& first)
    : model_(model), inputs_(InputNames(first)), observation_({.inputs = inputs_}) {
  runners_.emplace_back(model).CheckNames(first);
  observation_.Attach(runners_[0].net());
}

void Gatherer::Add(const Batch& batch) {
  if (InputNames(batch) != inputs_) {
    Fail("a batch has the inputs {}, after one with {}", InputNames(batch), inputs_);
  }
  Batch& shared = waiting_.emplace_back();
  for (const auto& [name, tensor] : batch) shared[name] = tensor.UnsafeSharedInstance();
  if (waiting_.size() >= copies_) RunWaiting();
  if (copies_ == 0) {
    copies_ =
        CarriesState(model_.predict_net, batch) ? 1 : AffordableCopies(runners_[0].workspace());
  }
}

void Gatherer::RunWaiting() {
  while (runners_.size() < waiting_.size())
    observation_.Attach(runners_.emplace_back(model_).net());
  ParallelFor(waiting_.size(), [&](size_t index) { runners_[index].Run(waiting_[index]); });
  waiting_.clear();
}

Dump Gatherer::Finish() {
  RunWaiting();
  Dump dump = observation_.Snapshot();
  dump.fingerprint = Fingerprint(model_.predict_net);  // As given, not as set up for inference.
  return dump;
}

}  // namespace quantscope
