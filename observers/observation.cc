#include "observers/observation.h"

#include "caffe2/core/scope_guard.h"
#include "observers/collector.h"
#include "observers/net_hooks.h"
#include "observers/net_layout.h"
#include "observers/net_probe.h"
#include "observers/rendezvous.h"
#include "quant/fail.h"
#include "quant/file.h"

namespace quantscope {

struct Observation::State {
  // What nets and hooks hold. While any of them lives, other observers of the same file join it;
  // a mere handle does not keep the file's old data in play.
  std::shared_ptr<Collector> Join() {
    const std::scoped_lock lock(mutex);
    if (options.path.empty()) return collector;
    const auto shared =
        Rendezvous(options.path.string(), std::make_shared<decltype(collector)>(collector));
    collector = *shared;
    return {shared, collector.get()};
  }

  std::shared_ptr<Collector> Current() {
    const std::scoped_lock lock(mutex);
    return collector;
  }

  std::unique_ptr<NetProbe> MakeProbe(caffe2::NetBase& net) {
    auto probe = std::make_unique<NetProbe>(&net, Join(), options);
    const std::scoped_lock lock(mutex);
    std::erase_if(links, [](const auto& link) { return link.expired(); });
    links.push_back(probe->link());
    return probe;
  }

  ObserverOptions options;
  std::mutex mutex;
  std::shared_ptr<Collector> collector = std::make_shared<Collector>();
  std::vector<std::weak_ptr<NetProbe::Link>> links;
  std::vector<std::weak_ptr<NetHook>> hooks;
};

Observation::Observation(ObserverOptions options) : state_(std::make_shared<State>()) {
  options.Validate();
  // One spelling for one file, wherever the working folder moves.
  if (!options.path.empty()) {
    const std::filesystem::path path = std::filesystem::absolute(options.path);
    options.path = std::filesystem::weakly_canonical(path.parent_path()) / path.filename();
  }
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
  return state_->MakeProbe(net);
}

void Observation::Attach(caffe2::NetBase& net) { net.AttachObserver(MakeObserver(net)); }

void Observation::AttachToNewNets(std::function<bool(const caffe2::NetBase&)> wanted) {
  // Hooks last until the process exits, and so cover nets that are never destroyed.
  const std::shared_ptr<void> at_removal(
      nullptr, [joined = state_->Join()](void*) { joined->WriteNetsWithData(); });
  const auto hook =
      AddNetHook([state = state_, wanted = std::move(wanted), at_removal](caffe2::NetBase& net) {
        if (!wanted || wanted(net)) net.AttachObserver(state->MakeProbe(net));
      });
  const std::scoped_lock lock(state_->mutex);
  state_->hooks.push_back(hook);
}

Dump Observation::Snapshot() const {
  const auto collector = state_->Current();
  const std::vector<NetRecorder*> nets = collector->Recorders();
  return nets.empty() ? Dump{} : nets.front()->Snapshot();
}

std::vector<Dump> Observation::Snapshots() const {
  const auto collector = state_->Current();
  std::vector<Dump> dumps;
  for (NetRecorder* net : collector->Recorders()) dumps.push_back(net->Snapshot());
  return dumps;
}

void Observation::WriteDump() const {
  if (state_->options.path.empty()) Fail("this observation has no path to dump to");
  state_->Current()->WriteAll(/*force=*/true);
}

void Observation::WriteDump(const std::filesystem::path& path) const {
  const auto collector = state_->Current();
  const std::vector<NetRecorder*> nets = collector->Recorders();
  if (nets.empty()) Fail("no net has been observed, so {} is not written", path.string());
  const Dump dump = nets.front()->Snapshot();
  nets.front()->WarnAbout(dump);
  WriteFile(path, FormatDump(dump, path, state_->options));
}

void Observation::Reset() { state_->Current()->Reset(); }

std::string Observation::last_error() const { return state_->Current()->last_error(); }

void Observation::Detach() {
  std::unique_lock lock(state_->mutex);
  const auto links = std::exchange(state_->links, {});
  const auto hooks = std::exchange(state_->hooks, {});
  lock.unlock();
  for (const auto& weak : links) {
    const auto link = weak.lock();
    if (!link) continue;
    std::unique_ptr<caffe2::NetObserver>
        released;  // Outlives the lock, which its destructor takes.
    const std::scoped_lock link_lock(link->mutex);
    if (link->probe != nullptr) released = link->probe->Release();
  }
  // The write comes first, so that its failure is thrown and not just logged.
  const auto remove_hooks = caffe2::MakeGuard([&] { std::ranges::for_each(hooks, RemoveNetHook); });
  state_->Current()->WriteAll(/*force=*/false);
}

Observation Observe(caffe2::NetBase& net, ObserverOptions options) {
  Observation observation(std::move(options));
  observation.Attach(net);
  return observation;
}

}  // namespace quantscope
