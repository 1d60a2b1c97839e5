#include "observers/net_hooks.h"

#include <fmt/ranges.h>

#include "observers/registry.h"
#include "quant/fail.h"
#include "quant/log.h"

namespace quantscope {

struct HookList {
  ~HookList() {
    for (const std::string& failure : TakeFailures()) LogError(failure);
  }

  std::vector<std::shared_ptr<NetHook>> Copy() const {
    const std::scoped_lock lock(TheRegistry().mutex);
    return hooks;
  }

  std::vector<std::string> TakeFailures() const {
    std::vector<std::string> failures;
    for (const auto& hook : Copy()) {
      const auto ask = std::exchange(hook->unfinished_work, nullptr);
      if (std::string failure = ask ? ask() : ""; !failure.empty()) failures.push_back(failure);
    }
    return failures;
  }

  std::vector<std::shared_ptr<NetHook>> hooks;  // Guarded by the registry's mutex.
};

namespace {

std::shared_ptr<HookList> InstalledHooks() {
  const std::scoped_lock lock(TheRegistry().mutex);
  return TheRegistry().hooks.lock();
}

}  // namespace

std::weak_ptr<NetHook> AddNetHook(NetHook hook) {
  const auto added = std::make_shared<NetHook>(std::move(hook));
  std::shared_ptr<HookList> list;  // Outlives the lock, which its destructor takes.
  const std::scoped_lock lock(TheRegistry().mutex);
  list = TheRegistry().hooks.lock();
  if (!list) {
    TheRegistry().hooks = list = std::make_shared<HookList>();
    caffe2::AddGlobalNetObserverCreator([list](caffe2::NetBase* net) {
      for (const auto& each : list->Copy()) each->on_new_net(*net);
      return std::make_unique<caffe2::NetObserver>(net);  // Caffe2 insists on one.
    });
  }
  list->hooks.push_back(added);
  return added;
}

void RemoveNetHook(const std::weak_ptr<NetHook>& hook) {
  const std::shared_ptr<NetHook> alive = hook.lock();
  const std::shared_ptr<HookList> list = InstalledHooks();
  if (!alive || !list) return;
  const std::scoped_lock lock(TheRegistry().mutex);
  std::erase(list->hooks, alive);
}

void ClearNetHooks() {
  const std::shared_ptr<HookList> list = InstalledHooks();
  caffe2::ClearGlobalNetObservers();
  if (!list) return;
  const std::vector<std::string> failures = list->TakeFailures();
  if (!failures.empty()) Fail("{}", fmt::join(failures, "; "));
}

}  // namespace quantscope
