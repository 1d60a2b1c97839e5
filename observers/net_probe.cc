#include "observers/net_probe.h"

#include "observers/net_layout.h"
#include "observers/output_observer.h"

namespace quantscope {

class NetProbe::OperatorProbe final : public OutputObserver {
 public:
  OperatorProbe(caffe2::OperatorBase* op, NetProbe& net, size_t op_index)
      : OutputObserver(op), net_(net), op_index_(op_index) {}
  // A net destroys its operators before its own observers.
  ~OperatorProbe() override { net_.operator_probes_[op_index_] = nullptr; }

  void Watch(const caffe2::Blob* blob, size_t tensor_index, bool is_input) {
    const bool overwritten = is_input && std::ranges::count(subject_->Outputs(), blob) != 0;
    (overwritten ? before_ : after_).push_back({blob, tensor_index});
  }

 private:
  struct Watched {
    const caffe2::Blob* blob;
    size_t tensor_index;
  };

  void BeforeRun() override { Record(before_); }
  void AfterSuccess() override { Record(after_); }
  void AfterFailure() override {
    // A simple net does not call its own observers after a failure.
    net_.failed_ = true;
    net_.recorder_->NoteNewData();
    if (!net_.subject()->SupportsAsync()) net_.copy_->running = false;
  }

  void Record(const std::vector<Watched>& tensors) {
    if (!net_.observing_.load(std::memory_order_relaxed)) return;
    for (const auto& [blob, index] : tensors) {
      try {
        net_.copy_->tensors[index].Record(*blob, *subject_);
      } catch (const std::exception& error) {
        net_.recorder_->WarnUnobservable(index, error.what());
      }
    }
  }

  NetProbe& net_;
  size_t op_index_;
  std::vector<Watched> before_;
  std::vector<Watched> after_;
};

NetProbe::NetProbe(caffe2::NetBase* net, std::shared_ptr<Collector> collector,
                   const ObserverOptions& options)
    : caffe2::NetObserver(net),
      collector_(std::move(collector)),
      recorder_(collector_->RecorderFor(net->debug_def(), options)) {
  link_->probe = this;
  if (recorder_ != nullptr) copy_ = recorder_->AddCopy(net);
  if (copy_ == nullptr) return;

  const std::vector<caffe2::OperatorBase*> ops = net->GetOperators();
  for (size_t i = 0; i < ops.size(); ++i) {
    auto probe = std::make_unique<OperatorProbe>(ops[i], *this, i);
    operator_probes_.push_back(probe.get());
    ops[i]->AttachObserver(std::move(probe));
  }
  std::map<std::string, ExternalRead> reads;
  for (const ExternalRead& read : ExternalReads(net->debug_def())) reads.emplace(read.blob, read);
  const std::vector<TensorRecord>& tensors = recorder_->blank().tensors;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorRecord& tensor = tensors[i];
    if (tensor.is_input()) {  // Its first reader looks at it, on that operator's device and stream.
      const ExternalRead& read = reads.at(tensor.key.blob);
      operator_probes_[read.op_index]->Watch(ops[read.op_index]->Inputs()[read.input_index], i,
                                             true);
    } else {
      operator_probes_[tensor.op_index]->Watch(ops[tensor.op_index]->Outputs()[tensor.output_index],
                                               i, false);
    }
  }
}

NetProbe::~NetProbe() {
  {
    const std::scoped_lock lock(link_->mutex);
    link_->probe = nullptr;
  }
  for (OperatorProbe* probe : operator_probes_) {
    if (probe != nullptr) probe->subject()->DetachObserver(probe);
  }
  if (copy_ == nullptr) return;
  recorder_->RemoveCopy(*copy_);
  if (!released_) collector_->WriteFinishedNets();
}

void NetProbe::Start() {
  if (copy_ == nullptr) return;
  copy_->running = true;
  failed_.store(false, std::memory_order_relaxed);
  observing_.store(!released_ && recorder_->StartRun(), std::memory_order_relaxed);
}

void NetProbe::Stop() {
  if (copy_ == nullptr) return;
  if (observing_ && !failed_) {
    ++copy_->runs;
    recorder_->NoteNewData();
  }
  if (!released_ && !failed_ && recorder_->FinishRun()) collector_->WritePeriodsSoon();
  copy_->running = false;
}

std::unique_ptr<caffe2::NetObserver> NetProbe::Release() {
  released_ = true;
  if (copy_ != nullptr) copy_->net = nullptr;
  return copy_ != nullptr && copy_->running ? nullptr : subject_->DetachObserver(this);
}

}  // namespace quantscope
