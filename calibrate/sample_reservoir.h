// Keeps a bounded, evenly spaced subset of a stream of batches, so that data sorted by class or
// by time is still represented.
#pragma once

#include <vector>

#include "calibrate/batch.h"

namespace quantscope {

class SampleReservoir {
 public:
  void Offer(Batch batch);
  const std::vector<Batch>& batches() const { return batches_; }

 private:
  struct Load {
    size_t bytes = 0;
    int64_t samples = 0;
    void Add(const Batch& batch);
  };

  std::vector<Batch> batches_;
  Load load_;
  int64_t offered_ = 0;
  int64_t stride_ = 1;
};

}  // namespace quantscope
