// The one observer of ours on a net. Caffe2 cannot take an observer off a net that may be running,
// so this stays for the net's life, and probes join and leave it between runs.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "caffe2/core/net.h"
#include "observers/net_probe.h"

namespace quantscope {

class NetTap final : public caffe2::NetObserver {
 public:
  // The probe sees each run that starts from now until it is released. Returns false, and does
  // nothing, if another probe counts this net in the same place. Safe while the net runs.
  static bool Connect(caffe2::NetBase& net, std::shared_ptr<NetProbe> probe);

  explicit NetTap(caffe2::NetBase* net) : caffe2::NetObserver(net) {}
  ~NetTap() override;

  void Start() override;
  void Stop() override;

 private:
  class OperatorTap;
  using Probes = std::vector<std::shared_ptr<NetProbe>>;

  static NetTap& Of(caffe2::NetBase& net);
  void TakeUpChanges();

  Probes connected_;  // Guarded by the registry's mutex.
  std::atomic<bool> has_newcomers_ = false;
  Probes active_;  // Belongs to the threads that run the net.
};

}  // namespace quantscope
