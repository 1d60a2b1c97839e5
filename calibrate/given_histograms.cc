#include "calibrate/given_histograms.h"

#include <fmt/format.h>

#include "convert/graph/interval.h"

namespace quantscope {
namespace {

using convert::Interval;

// Two bits: more than two samples of one source differ by, and enough to cost the net 12 dB.
constexpr double kLargestRatio = 4;
constexpr uint64_t kLeastValues = 1000;  // That are not zero, for the bulk to be known.

// Where the middle 98% of the values lie, which a few outliers do not move.
Interval Bulk(const Histogram& histogram) {
  return {histogram.Quantile(0.01), histogram.Quantile(0.99)};
}

Interval Range(const Histogram& histogram) { return {histogram.min(), histogram.max()}; }

bool Disagree(const Histogram& given, bool ranges_only, const Histogram& seen) {
  if (seen.count() - seen.zero_count() < kLeastValues) return false;
  // A range is up to about the same ratio wider than its bulk, and stands in for a bulk that sparse
  // data leaves empty.
  const Interval theirs = ranges_only ? Range(given) : Bulk(given);
  const Interval ours = Bulk(seen);
  const double allowed = ranges_only ? kLargestRatio * kLargestRatio : kLargestRatio;
  const bool apart = ours.low > given.max() || ours.high < given.min();
  return apart ||
         ours.width() >
             kLargestRatio * std::max(theirs.width(), Range(given).width() / kLargestRatio) ||
         theirs.width() > allowed * std::max(ours.width(), Range(seen).width() / kLargestRatio);
}

}  // namespace

std::string AdoptHistograms(const Dump& given, const std::map<std::string, TensorKey>& keys,
                            Dump& seen) {
  std::map<TensorKey, const Histogram*> by_key;
  for (const TensorRecord& tensor : given.tensors) by_key[tensor.key] = &tensor.histogram;
  std::string disagreement;
  seen.ranges_only = given.ranges_only;
  for (TensorRecord& tensor : seen.tensors) {
    if (!keys.empty() && !keys.contains(tensor.key.blob)) continue;
    const auto found = by_key.find(keys.empty() ? tensor.key : keys.at(tensor.key.blob));
    if (found == by_key.end() || found->second->count() == 0) continue;
    const Histogram& theirs = *found->second;
    Histogram& ours = tensor.histogram;
    if (disagreement.empty() && !tensor.integral && Disagree(theirs, given.ranges_only, ours)) {
      disagreement = fmt::format(
          "the histograms and the data disagree, first at '{}': it spans [{:.3g}, {:.3g}] in {} "
          "and [{:.3g}, {:.3g}] in the data",
          Describe(found->first), theirs.min(), theirs.max(), given.source, ours.min(), ours.max());
    }
    if (!given.ranges_only && Range(theirs).Covers(Range(ours))) ours = {};
    ours.Merge(theirs);
  }
  return disagreement;
}

}  // namespace quantscope
