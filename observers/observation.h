// The way to observe nets from C++:
//
//   quantscope::Observation seen = quantscope::Observe(*net, {.path = "histograms.json"});
//   net->Run();
//   quantscope::Dump dump = seen.Snapshot();
//
// The observers belong to their nets, so they carry on without the handle. They keep the dump up to
// date, and finish it when the last copy of the net is destroyed or the process ends. The handle
// stays usable after that.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "caffe2/core/net.h"
#include "observers/options.h"
#include "quant/dump.h"

namespace quantscope {

// Copies of the handle share one observation. Every method is safe from any thread while the nets
// run. Failures throw Error.
class Observation {
 public:
  explicit Observation(ObserverOptions options = {});

  // Observes from the next run on. Copies of one net are summed. With a path, or after
  // AttachToNewNets, they must also have the same weights.
  void Attach(caffe2::NetBase& net);
  // The same, for as long as the result lives. The caller may hand that to the net.
  std::unique_ptr<caffe2::NetObserver> MakeObserver(caffe2::NetBase& net);
  // What both check first: that each include pattern and named input matches something.
  void CheckNames(const caffe2::NetDef& net) const;
  // Attaches to each net created from now on, init nets and subnets too, if `wanted`.
  void AttachToNewNets(std::function<bool(const caffe2::NetBase&)> wanted = {});

  // These wait up to two seconds for runs in progress, so as to see them whole.
  Dump Snapshot() const;                // Of the main net: the largest that has inputs.
  std::vector<Dump> Snapshots() const;  // Of each different net, the main one first.
  void WriteDump() const;               // To options.path. Counting goes on.
  void WriteDump(const std::filesystem::path& path) const;  // Of the main net.
  void Reset();
  // The latest failure that had no caller to throw to; otherwise empty.
  std::string last_error() const;

  // Stops observing, and writes the final dump. Then throws if memory ran out along the way.
  void Detach();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

Observation Observe(caffe2::NetBase& net, ObserverOptions options = {});

}  // namespace quantscope
