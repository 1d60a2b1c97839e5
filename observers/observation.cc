#include "observers/observation.h"

#include "observers/collector.h"
#include "observers/net_hooks.h"
#include "observers/net_layout.h"
#include "observers/net_tap.h"
#include "observers/registry.h"
#include "quant/fail.h"
#include "quant/file.h"

namespace quantscope {
namespace {

// One spelling for one file, wherever the working folder moves.
std::filesystem::path FullName(const std::filesystem::path& name) {
  const std::filesystem::path path = std::filesystem::absolute(name);
  return std::filesystem::weakly_canonical(path.parent_path()) / path.filename();
}

// Stands for a probe in the eyes of a caller who owns observers.
class Attachment final : public caffe2::NetObserver {
 public:
  Attachment(caffe2::NetBase& net, std::weak_ptr<NetProbe> probe)
      : caffe2::NetObserver(&net), probe_(std::move(probe)) {}
  ~Attachment() override {
    if (const auto probe = probe_.lock()) probe->Finish();
  }

 private:
  std::weak_ptr<NetProbe> probe_;
};

Dump SnapshotOf(NetRecorder& net) {
  try {
    return net.Snapshot();
  } catch (const std::bad_alloc&) {
    Fail("out of memory for a snapshot of net '{}'", net.blank().net_name);
  }
}

}  // namespace

struct Observation::State {
  // A mere handle holds no lease, so it does not keep the file's old data in play.
  Collector::Lease Join() {
    std::shared_ptr<Collector> former;
    const std::scoped_lock lock(TheRegistry().mutex);
    Collector::Lease lease(collector);
    former = std::exchange(collector, lease.collector());
    return lease;
  }

  std::shared_ptr<Collector> Current() const {
    const std::scoped_lock lock(TheRegistry().mutex);
    return collector;
  }

  // Gives nothing if the options select nothing in the net, it is counted already, or another
  // thread has detached meanwhile.
  std::weak_ptr<NetProbe> Connect(caffe2::NetBase& net, int detachments_before) {
    Collector::Lease lease = Join();
    NetRecorder* recorder = lease.collector()->RecorderFor(net.debug_def(), options);
    if (recorder == nullptr) return {};
    const auto probe = std::make_shared<NetProbe>(net, std::move(lease), *recorder, by_weights);
    if (NetTap::Connect(net, probe)) {
      const std::scoped_lock lock(TheRegistry().mutex);
      std::erase_if(probes, [](const auto& other) { return other.expired(); });
      if (detachments == detachments_before) return probes.emplace_back(probe);
    }
    probe->Release();
    return {};
  }

  ObserverOptions options;
  // Whether nets meet here by chance, through a file or a hook, and not by the caller's choice.
  std::atomic<bool> by_weights = false;
  std::atomic<int> detachments = 0;

  // Guarded by the registry's mutex.
  std::shared_ptr<Collector> collector;
  std::vector<std::weak_ptr<NetProbe>> probes;
  std::vector<std::weak_ptr<NetHook>> hooks;
};

Observation::Observation(ObserverOptions options) : state_(std::make_shared<State>()) {
  options.Validate();
  if (!options.path.empty()) options.path = FullName(options.path);
  state_->by_weights = !options.path.empty();
  state_->collector = Collector::Create(options.path);
  state_->options = std::move(options);
}

void Observation::CheckNames(const caffe2::NetDef& net) const {
  const ObserverOptions& options = state_->options;
  if (options.include.empty() && !options.inputs) return;
  const Dump all = BlankDump(net, {.statistic = options.statistic, .inputs = options.inputs});
  for (const std::string& pattern : options.include) {
    const auto matches = [&](const TensorRecord& t) { return MatchesPattern(pattern, t.key.blob); };
    if (std::ranges::none_of(all.tensors, matches)) {
      Fail("'{}' matches no tensor of net '{}'", pattern, net.name());
    }
  }
  for (const std::string& input : options.inputs.value_or(std::vector<std::string>())) {
    if (all.Find({input, 0}) == nullptr) Fail("'{}' is no input of net '{}'", input, net.name());
  }
}

std::unique_ptr<caffe2::NetObserver> Observation::MakeObserver(caffe2::NetBase& net) {
  CheckNames(net.debug_def());
  return std::make_unique<Attachment>(net, state_->Connect(net, state_->detachments));
}

void Observation::Attach(caffe2::NetBase& net) {
  CheckNames(net.debug_def());
  state_->Connect(net, state_->detachments);
}

void Observation::AttachToNewNets(std::function<bool(const caffe2::NetBase&)> wanted) {
  state_->by_weights = true;
  const auto lease = std::make_shared<Collector::Lease>(state_->Join());
  const auto hook = AddNetHook({[state = state_, wanted = std::move(wanted), lease,
                                 detachments = state_->detachments.load()](caffe2::NetBase& net) {
    if (!wanted || wanted(net)) state->Connect(net, detachments);
  }});
  const std::scoped_lock lock(TheRegistry().mutex);
  state_->hooks.push_back(hook);
}

Dump Observation::Snapshot() const {
  const auto collector = state_->Current();
  const std::vector<NetRecorder*> nets = collector->Recorders();
  return nets.empty() ? Dump{} : SnapshotOf(*nets.front());
}

std::vector<Dump> Observation::Snapshots() const {
  const auto collector = state_->Current();
  std::vector<Dump> dumps;
  for (NetRecorder* net : collector->Recorders()) dumps.push_back(SnapshotOf(*net));
  return dumps;
}

void Observation::WriteDump() const {
  if (state_->options.path.empty()) Fail("this observation has no path to dump to");
  state_->Current()->WriteAll(Occasion::kRequest);
}

void Observation::WriteDump(const std::filesystem::path& path) const {
  if (!path.empty() && FullName(path) == state_->options.path) return WriteDump();
  const auto collector = state_->Current();
  const std::vector<NetRecorder*> nets = collector->Recorders();
  if (nets.empty()) Fail("no net has been observed, so {} is not written", path.string());
  const Dump dump = SnapshotOf(*nets.front());
  nets.front()->WarnAbout(dump);
  WriteFile(path, FormatDump(dump, path, state_->options));
}

void Observation::Reset() { state_->Current()->Reset(); }

std::string Observation::last_error() const { return state_->Current()->last_error(); }

void Observation::Detach() {
  ++state_->detachments;
  // The leases outlast the write, so that its failure is thrown and not just logged.
  std::vector<std::shared_ptr<NetHook>> hooks;
  std::vector<Collector::Lease> leases;
  const auto take = [](auto& list) {
    const std::scoped_lock lock(TheRegistry().mutex);
    return std::exchange(list, {});
  };
  for (const auto& hook : take(state_->hooks)) {
    hooks.push_back(hook.lock());
    RemoveNetHook(hook);
  }
  for (const auto& weak : take(state_->probes)) {
    if (const auto probe = weak.lock()) leases.push_back(probe->Release());
  }
  const auto collector = state_->Current();
  const NetRecorder::Deadline deadline = NetRecorder::UsualDeadline();
  for (NetRecorder* net : collector->Recorders()) net->Collect(deadline);
  collector->WriteAll(Occasion::kEnd);
  collector->CheckMemoryLasted();
}

Observation Observe(caffe2::NetBase& net, ObserverOptions options) {
  Observation observation(std::move(options));
  observation.Attach(net);
  return observation;
}

}  // namespace quantscope
