#include "calibrate/caffe2_gatherer.h"

#include <fmt/ranges.h>

#include <ranges>

#include "caffe2/core/operator.h"
#include "convert/caffe2/tensors.h"
#include "convert/parallel.h"
#include "observers/net_layout.h"
#include "quant/fail.h"

namespace quantscope {
namespace {

std::vector<std::string> InputNames(const Batch& batch) {
  return batch | std::views::keys | std::ranges::to<std::vector>();
}

// Whether a run may depend on those before it: the net writes what it reads from the init net, or
// draws from a seeded generator.
bool CarriesState(const caffe2::NetDef& net, const Batch& batch) {
  const auto is_seeded = [](const auto& def) { return def.device_option().has_random_seed(); };
  return is_seeded(net) || std::ranges::any_of(net.op(), is_seeded) ||
         !convert::c2::StatefulBlobs(net, batch).empty();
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

class ExtremesObserver : public caffe2::ObserverBase<caffe2::OperatorBase> {
 public:
  ExtremesObserver(caffe2::OperatorBase* op, std::vector<TensorKey> keys,
                   convert::ChannelExtremes& extremes)
      : ObserverBase(op), keys_(std::move(keys)), extremes_(extremes) {}

  void Stop() override {
    for (size_t index = 0; index < keys_.size(); ++index)
      extremes_.Add(keys_[index], convert::c2::ViewOf(subject_->Outputs()[index]));
  }

 private:
  std::vector<TensorKey> keys_;
  convert::ChannelExtremes& extremes_;
};

}  // namespace

Caffe2Gatherer::Caffe2Gatherer(const convert::c2::Model& model, const Batch& first,
                               convert::ChannelExtremes* extremes)
    : model_(model),
      extremes_(extremes),
      inputs_(InputNames(first)),
      observation_({.inputs = inputs_}) {
  AddRunner();
  runners_[0].CheckNames(first);
}

void Caffe2Gatherer::AddRunner() {
  caffe2::NetBase& net = runners_.emplace_back(model_).net();
  observation_.Attach(net);
  if (extremes_ == nullptr) return;
  std::map<std::string, int> writes;
  for (caffe2::OperatorBase* op : net.GetOperators()) {
    std::vector<TensorKey> keys;
    for (const std::string& blob : op->debug_def().output()) keys.push_back({blob, ++writes[blob]});
    op->AttachObserver(std::make_unique<ExtremesObserver>(op, std::move(keys), *extremes_));
  }
}

void Caffe2Gatherer::Add(const Batch& batch) {
  if (InputNames(batch) != inputs_) {
    Fail("a batch has the inputs {}, after one with {}", InputNames(batch), inputs_);
  }
  for (const auto& [name, tensor] : batch) {
    if (extremes_ != nullptr) extremes_->Add({name, 0}, tensor);
  }
  waiting_.push_back(batch);
  if (waiting_.size() >= copies_) RunWaiting();
  if (copies_ == 0) {
    copies_ =
        CarriesState(model_.predict_net, batch) ? 1 : AffordableCopies(runners_[0].workspace());
  }
}

void Caffe2Gatherer::RunWaiting() {
  while (runners_.size() < waiting_.size()) AddRunner();
  ParallelFor(waiting_.size(), [&](size_t index) { runners_[index].Run(waiting_[index]); });
  waiting_.clear();
}

Dump Caffe2Gatherer::Finish() {
  RunWaiting();
  Dump dump = observation_.Snapshot();
  dump.fingerprint = Fingerprint(model_.predict_net);  // As given, not as set up for inference.
  return dump;
}

}  // namespace quantscope
