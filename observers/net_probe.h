// The observer on one copy of a net. It owns the operator observers and feeds a NetRecorder.
#pragma once

#include <memory>
#include <vector>

#include "caffe2/core/net.h"
#include "observers/collector.h"

namespace quantscope {

class NetProbe : public caffe2::NetObserver {
 public:
  // Lets an Observation reach the probe for as long as its net lives.
  struct Link {
    std::mutex mutex;
    NetProbe* probe = nullptr;
  };

  // Inert if `options` select nothing in the net, or the collector counts it already.
  NetProbe(caffe2::NetBase* net, std::shared_ptr<Collector> collector,
           const ObserverOptions& options);
  ~NetProbe() override;

  void Start() override;
  void Stop() override;

  // Observes no further runs. Unless the net is running, also returns this probe, taken off it.
  std::unique_ptr<caffe2::NetObserver> Release();

  const std::shared_ptr<Link>& link() const { return link_; }

 private:
  class OperatorProbe;

  std::shared_ptr<Collector> collector_;
  NetRecorder* recorder_;
  NetRecorder::Copy* copy_ = nullptr;
  std::vector<OperatorProbe*> operator_probes_;  // Null where there is none, or no longer.
  std::shared_ptr<Link> link_ = std::make_shared<Link>();
  std::atomic<bool> released_ = false;
  std::atomic<bool> observing_ = false;  // The current run.
  std::atomic<bool> failed_ = false;
};

}  // namespace quantscope
