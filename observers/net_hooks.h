// Caffe2's global hook, through which every net passes as it is created. Caffe2 can only add to
// it or clear it, so we add one entry and keep our own list inside.
#pragma once

#include <functional>
#include <memory>

#include "caffe2/core/net.h"

namespace quantscope {

using NetHook = std::function<void(caffe2::NetBase&)>;

// The hook runs until it is removed or caffe2::ClearGlobalNetObservers() is called.
std::weak_ptr<NetHook> AddNetHook(NetHook hook);
void RemoveNetHook(const std::weak_ptr<NetHook>& hook);

}  // namespace quantscope
