#include "observers/net_hooks.h"

#include <mutex>

#include "observers/rendezvous.h"

namespace quantscope {
namespace {

struct HookList {
  std::mutex mutex;
  std::vector<std::shared_ptr<NetHook>> hooks;
  bool installed = false;
};

std::shared_ptr<HookList> TheHookList() {
  return Rendezvous("hooks", std::make_shared<HookList>());
}

}  // namespace

std::weak_ptr<NetHook> AddNetHook(NetHook hook) {
  const std::shared_ptr<HookList> list = TheHookList();
  const std::scoped_lock lock(list->mutex);
  if (!std::exchange(list->installed, true)) {
    caffe2::AddGlobalNetObserverCreator([list](caffe2::NetBase* net) {
      std::unique_lock list_lock(list->mutex);
      const std::vector<std::shared_ptr<NetHook>> hooks = list->hooks;
      list_lock.unlock();
      for (const auto& each : hooks) (*each)(*net);
      return std::make_unique<caffe2::NetObserver>(net);  // Caffe2 insists on one.
    });
  }
  return list->hooks.emplace_back(std::make_shared<NetHook>(std::move(hook)));
}

void RemoveNetHook(const std::weak_ptr<NetHook>& hook) {
  const std::shared_ptr<NetHook> alive = hook.lock();
  if (!alive) return;
  const std::shared_ptr<HookList> list = TheHookList();
  const std::scoped_lock lock(list->mutex);
  std::erase(list->hooks, alive);
}

}  // namespace quantscope
