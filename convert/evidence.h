// What the conversion knows about the data. The data itself streams past only once.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "convert/graph/batch.h"
#include "quant/dump.h"

namespace quantscope::convert {

// The least and greatest value of each channel of each float tensor. Which axis holds the channels
// is not known yet, so it keeps both usual ones: the second and the last.
class ChannelExtremes {
 public:
  struct Along {
    std::vector<float> lows;
    std::vector<float> highs;
  };

  // May be called from several threads at once. The order of the calls makes no difference.
  void Add(const TensorKey& key, const Tensor& tensor);

  // Null if the tensor was not seen, or this axis is not kept or changed its length.
  const Along* Find(const TensorKey& key, int axis, int rank) const;

 private:
  struct Entry {
    Along along;
    bool varies = false;
  };

  std::mutex mutex_;
  std::map<std::pair<TensorKey, bool>, Entry> entries_;  // The flag is set for the last axis.
};

// A random part of a stream of batches, of bounded size and without repeats.
//
// It keeps the batches with the smallest hashes of their contents. That choice does not depend on
// their order, so it cannot fall in step with data that alternates between sources.
class KeptBatches {
 public:
  void Offer(Batch batch);

  std::vector<Batch> batches() const;
  // The samples in the kept batches, as often as those were offered.
  int64_t samples_with_repeats() const;
  int64_t samples_offered() const { return offered_; }

 private:
  struct Entry {
    Batch batch;
    int64_t times = 0;
  };

  std::map<uint64_t, Entry> entries_;
  uint64_t largest_hash_ = UINT64_MAX;  // All those above it have been dropped.
  size_t bytes_ = 0;
  int64_t samples_ = 0;
  int64_t offered_ = 0;
};

struct Evidence {
  Dump histograms;
  ChannelExtremes extremes;
  KeptBatches kept;
};

}  // namespace quantscope::convert
