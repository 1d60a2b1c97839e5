// Runs a net under observation, on copies of it that share out the batches.
//
// Each run uses one thread and histograms ignore order, so the dump is the same on any number of
// cores.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "calibrate/runner.h"
#include "observers/observation.h"

namespace quantscope {

class Gatherer {
 public:
  // The first batch says which blobs are the inputs. `model` must outlive this.
  Gatherer(const Model& model, const Batch& first);

  // The first batch runs at once. Others may wait for their turn, and must not change meanwhile.
  void Add(const Batch& batch);
  Dump Finish();

 private:
  void RunWaiting();

  const Model& model_;
  std::vector<std::string> inputs_;
  std::deque<Runner> runners_;
  Observation observation_;
  std::vector<Batch> waiting_;
  size_t copies_ = 0;  // Unknown until the first run shows what one takes.
};

}  // namespace quantscope
