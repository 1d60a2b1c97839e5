// Spares one copy of a net the counting of tensors whose histograms follow from others'.
//
// Histograms are exact and add up. So a Concat's is the sum of its inputs', a Relu's is its input's
// with the negative values moved to zero, and a Reshape's is its input's. Only the roots of such
// chains are counted, run after run, and the rest is worked out when the counts are wanted.
//
// A run can fail, or the counts be wanted, between a root and what follows from it. A root
// therefore remembers its histogram from before the present run.
#pragma once

#include <atomic>
#include <shared_mutex>
#include <vector>

#include "caffe2/core/operator.h"
#include "observers/derivation_rules.h"

namespace quantscope {

class DerivedCounts {
 public:
  explicit DerivedCounts(std::vector<DerivationRule> rules);

  const std::vector<DerivationRule>& rules() const { return rules_; }

  // `op` has just written the tensor. Returns false if the caller must count it after all.
  bool Record(size_t index, const caffe2::Blob& blob, const caffe2::OperatorBase& op);
  // The first whole run only shows which tensors are large enough to gain.
  void FinishRun(bool failed);

  // For any thread. Gives a histogram for each tensor, or none if it has counted nothing.
  std::vector<Histogram> Take();

 private:
  enum class Stage { kLearning, kDeriving, kPausedForThisRun, kStopped };

  struct Term {
    size_t root;
    bool rectified;
  };

  struct Entry {
    uint64_t run = 0;  // The latest in which it was counted or derived.
    size_t size = 0;   // In the first run, if it was a float tensor on the CPU.
    std::vector<Term> terms;

    // The rest is for roots.
    bool is_root = false;
    bool keeps_before = false;
    std::vector<size_t> certain_followers;
    Histogram unsettled;
    Histogram before;
    uint64_t not_finite = 0;  // In the present run.
  };

  void Plan();
  void CountRoot(Entry& root, std::span<const float> values);
  void CountNotFinite(size_t index, std::span<const float> values);
  void Settle();

  const std::vector<DerivationRule> rules_;
  std::shared_timed_mutex mutex_;  // Operators share it, since each has entries of its own.
  std::atomic<Stage> stage_;
  uint64_t run_ = 1;
  std::vector<Entry> entries_;
  std::vector<Histogram> settled_;
  bool rectifies_ = false;
};

}  // namespace quantscope
