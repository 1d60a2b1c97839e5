// Caffe2's global hook, through which every net passes as it is created. Caffe2 can only add to
// it or clear it, so we add one entry and keep our own list inside.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "caffe2/core/net.h"

namespace quantscope {

struct NetHook {
  std::function<void(caffe2::NetBase&)> on_new_net;
  // Optional, and called once on removal. Returns what the hook has failed to do, if anything.
  std::function<std::string()> unfinished_work;
};

// The hook runs until it is removed, the hooks are cleared, or the process exits.
std::weak_ptr<NetHook> AddNetHook(NetHook hook);
void RemoveNetHook(const std::weak_ptr<NetHook>& hook);

// caffe2::ClearGlobalNetObservers(), which then throws Error for any hook's unfinished work.
// Caffe2's own function can only log that.
void ClearNetHooks();

}  // namespace quantscope
