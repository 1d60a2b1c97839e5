#include "observers/net_probe.h"

#include "observers/net_layout.h"
#include "observers/registry.h"
#include "observers/saver.h"
#include "observers/weights.h"

namespace quantscope {

NetProbe::NetProbe(caffe2::NetBase& net, Collector::Lease lease, NetRecorder& recorder,
                   bool by_weights)
    : collector_(lease.collector()),
      family_(recorder),
      lease_(std::move(lease)),
      recorder_(&recorder) {
  const std::vector<caffe2::OperatorBase*> ops = net.GetOperators();
  before_.resize(ops.size());
  after_.resize(ops.size());
  std::map<std::string, ExternalRead> reads;
  for (const ExternalRead& read : ExternalReads(net.debug_def())) reads.emplace(read.blob, read);
  const std::vector<TensorRecord>& tensors = recorder.blank().tensors;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorRecord& tensor = tensors[i];
    if (!tensor.is_input()) {
      after_[tensor.op_index].push_back({ops[tensor.op_index]->Outputs()[tensor.output_index], i});
      continue;
    }
    // An input's first reader looks at it, on that operator's device and stream.
    const ExternalRead& read = reads.at(tensor.key.blob);
    caffe2::OperatorBase& reader = *ops[read.op_index];
    const caffe2::Blob* blob = reader.Inputs()[read.input_index];
    const bool overwritten = std::ranges::contains(reader.Outputs(), blob);
    (overwritten ? before_ : after_)[read.op_index].push_back({blob, i});
  }
  const ObserverOptions& options = recorder.options();
  if (options.statistic == Statistic::kHistogram && !options.channel_axis) {
    rules_ = FindDerivationRules(net, tensors);
  }
  if (by_weights) weights_ = WeightsOf(net, options);
  ++recorder.probes;
}

// Weights may be loaded after a net is created, and a forked child has no thread or counts yet.
void NetProbe::PrepareFirstRun() {
  const std::optional<uint64_t> hash =
      weights_.empty() ? std::nullopt : std::optional(HashWeights(weights_));
  if (!family_.options().path.empty()) StartSaver();
  const std::scoped_lock lock(TheRegistry().mutex);
  if (released_) return;
  if (hash) {
    NetRecorder& chosen = collector_->RecorderForWeights(family_, *hash);
    ++chosen.probes;
    --std::exchange(recorder_, &chosen)->probes;
    weights_.clear();
  }
  copy_ = recorder_->AddCopy(rules_);
  generation_ = TheRegistry().generation;
}

void NetProbe::StartRun() {
  run_ = NetRecorder::Run::kNone;
  if (generation_ != TheRegistry().generation) PrepareFirstRun();
  if (released_) return;
  failed_.store(false, std::memory_order_relaxed);
  run_ = recorder_->StartRun(*copy_);
}

void NetProbe::Record(const std::vector<Watched>& tensors, caffe2::OperatorBase& op) {
  if (run_ != NetRecorder::Run::kObserved) return;
  for (const auto& [blob, index] : tensors) {
    try {
      if (!copy_->derived->Record(index, *blob, op)) copy_->tensors[index].Record(*blob, op);
    } catch (const std::bad_alloc&) {
      recorder_->NoteOutOfMemory();
    } catch (const std::exception& error) {
      recorder_->NoteUnobservable(index, error.what());
    }
  }
}

void NetProbe::FinishRun() {
  const NetRecorder::Run run = std::exchange(run_, NetRecorder::Run::kNone);
  if (run == NetRecorder::Run::kNone) return;
  // Once the net returns, anyone may overwrite a tensor that a kernel of ours is still reading.
  for (TensorRecorder& tensor : copy_->tensors) tensor.WaitForDevice();
  try {
    if (run == NetRecorder::Run::kObserved) copy_->derived->FinishRun(failed_);
  } catch (const std::bad_alloc&) {
    recorder_->NoteOutOfMemory();
  }
  if (recorder_->FinishRun(*copy_, run, failed_)) WakeSaver();
}

Collector::Lease NetProbe::Release() noexcept {
  std::unique_lock lock(TheRegistry().mutex);
  if (released_.exchange(true)) return {};
  Collector::Lease lease = std::move(lease_);
  --recorder_->probes;
  const bool has_copy = generation_ == TheRegistry().generation;
  lock.unlock();
  if (has_copy) recorder_->Retire(*copy_);
  return lease;
}

void NetProbe::Finish() noexcept {
  if (const Collector::Lease lease = Release(); lease.collector()) collector_->NoteNetEnded();
}

}  // namespace quantscope
