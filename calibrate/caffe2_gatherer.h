// Observes a Caffe2 net on copies of it that share out the batches.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "calibrate/subject.h"
#include "convert/caffe2/runner.h"
#include "observers/observation.h"

namespace quantscope {

class Caffe2Gatherer : public Gatherer {
 public:
  // `model` must outlive it.
  Caffe2Gatherer(const convert::c2::Model& model, const Batch& first,
                 convert::ChannelExtremes* extremes);

  void Add(const Batch& batch) override;
  Dump Finish() override;

 private:
  void AddRunner();
  void RunWaiting();

  const convert::c2::Model& model_;
  convert::ChannelExtremes* extremes_;
  std::vector<std::string> inputs_;
  std::deque<convert::c2::Runner> runners_;
  Observation observation_;
  std::vector<Batch> waiting_;
  size_t copies_ = 0;  // Unknown until the first run shows what one takes.
};

}  // namespace quantscope
