#include "convert/passes/samples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "convert/evaluation.h"
#include "convert/passes/independence.h"
#include "quant/fail.h"

namespace quantscope::convert {
namespace {

constexpr size_t kUnitsPerHeldOut = 4;
constexpr double kJudgedValues = 128;  // They pin a figure down to about a decibel.
// The budget for one float pass, unless it allows too few samples. Both were set on the
// benchmark's nets.
constexpr double kPassNanoseconds = 1e9;
constexpr double kLeastSamples = 32;
constexpr double kOperatorSetupNanoseconds = 30e3;  // Measured on Caffe2.
// The fit holds a few tensors for all the samples at once, and a backward pass holds all tensors of
// one batch. These bounds keep each within some hundreds of megabytes.
constexpr double kValuesOfOneTensor = 56e6;
constexpr double kValuesOfOneBatch = 8e6;
constexpr double kLeastBatches = 8;          // To share among the cores, and to see how peaks vary.
constexpr int64_t kTypicalValues = 1 << 18;  // One photo.
constexpr int64_t kValuesPerIndex = 64;      // An integer input usually selects a row of a table.

int64_t TypicalSampleCount(const Batch& batch) {
  int64_t values = 1;
  for (const auto& [name, tensor] : batch) {
    values += tensor.size() *
              (tensor.is_float() || tensor.type() == DataType::kUInt8 ? 1 : kValuesPerIndex);
  }
  const int64_t count = SampleCount(batch);
  return std::clamp<int64_t>(kTypicalValues * count / values, 1, count);
}

// Joins the samples into batches of up to `size`.
std::vector<Batch> Regroup(const std::vector<Batch>& samples, size_t size) {
  std::vector<std::vector<Batch>> groups;
  std::vector<size_t> open;
  for (const Batch& sample : samples) {
    auto group =
        std::ranges::find_if(open, [&](size_t index) { return CanJoin(groups[index][0], sample); });
    if (group == open.end()) {
      group = open.insert(group, groups.size());
      groups.emplace_back();
    }
    groups[*group].push_back(sample);
    if (groups[*group].size() == size) open.erase(group);
  }
  std::vector<Batch> batches;
  batches.reserve(groups.size());
  for (const std::vector<Batch>& group : groups) batches.push_back(Join(group));
  return batches;
}

// As far as they can be told apart.
std::vector<uint64_t> SampleHashes(const Batch& batch) {
  if (!HasOneRowPerSample(batch)) return {ContentHash(batch)};
  std::vector<uint64_t> hashes(SampleCount(batch));
  for (size_t row = 0; row < hashes.size(); ++row)
    hashes[row] = ContentHash(SliceSamples(batch, row, 1));
  return hashes;
}

}  // namespace

FittedSamples::FittedSamples(std::span<const Batch> batches) {
  for (const Batch& batch : batches) {
    for (const uint64_t hash : SampleHashes(batch)) hashes_.insert(hash);
  }
}

bool FittedSamples::WouldFlatter(const Batch& batch) const {
  const std::vector<uint64_t> hashes = SampleHashes(batch);
  const auto shared =
      std::ranges::count_if(hashes, [&](uint64_t hash) { return hashes_.contains(hash); });
  return 8 * shared > std::ssize(hashes);
}

SamplePool::SamplePool(const KeptBatches& kept, LoadedNet& net) {
  std::vector<Batch> batches = kept.batches();
  std::erase_if(batches, [](const Batch& batch) { return SampleCount(batch) == 0; });
  if (batches.empty()) Fail("the int8 conversion needs at least one sample");
  independent_ = TreatsSamplesIndependently(net, batches);

  std::map<uint64_t, Batch> units;
  std::set<uint64_t> different;
  int64_t different_samples = 0;
  for (const Batch& batch : batches) {
    const std::vector<uint64_t> hashes = SampleHashes(batch);
    for (size_t row = 0; row < hashes.size(); ++row) {
      if (!different.insert(hashes[row]).second) continue;
      different_samples += SampleCount(batch) / std::ssize(hashes);
      if (independent_) units[hashes[row]] = SliceSamples(batch, row, 1);
    }
    if (!independent_) units[ContentHash(batch)] = batch;
    if (SampleCount(batch) <= largest_batch_) continue;
    largest_batch_ = SampleCount(batch);
    typical_ = batch;
  }
  // The graph numbers its axes for the typical batch, so the passes can run no other ranks.
  const auto rank = [](const auto& input) { return input.second.rank(); };
  for (auto& [hash, unit] : units) {
    if (std::ranges::equal(unit, typical_, {}, rank, rank)) units_.push_back(std::move(unit));
  }
  if (independent_) typical_ = SliceSamples(typical_, 0, TypicalSampleCount(typical_));
  typical_ = WithFiniteValues(typical_);
  all_.repeats = static_cast<double>(kept.samples_with_repeats()) / different_samples;
  all_.samples = kept.samples_offered() / all_.repeats;
}

// A Squeeze without axes also drops the axis of samples if there is just one.
bool SamplePool::SqueezesOneSample(const Graph& graph, const Runtime& runtime) const {
  const auto single =
      std::ranges::find_if(units_, [](const Batch& unit) { return SampleCount(unit) == 1; });
  if (single == units_.end() || graph.samples == 1) return false;
  try {
    Evaluation(graph, runtime, WithFiniteValues(*single))
        .RunAll([&](ValueId value, const Tensor& tensor) {
          if (tensor.rank() != graph.values[value].rank()) throw InputsRejected("another rank");
        });
    return false;
  } catch (const InputsRejected&) {
    return true;
  }
}

Samples SamplePool::Select(const Graph& graph, const Runtime& runtime, double nanoseconds) const {
  // All of these are for one unit.
  const double share = independent_ ? 1.0 / graph.samples : 1;
  double largest_tensor = 1;
  double all_tensors = 1;
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.outputs) {
      largest_tensor = std::max(largest_tensor, share * graph.values[value].size());
      all_tensors += share * graph.values[value].size();
    }
  }
  const double units = units_.size();
  const double most_per_batch = independent_ ? std::max(kValuesOfOneBatch / all_tensors, 1.0) : 1;
  const double setup = kOperatorSetupNanoseconds * graph.nodes.size() / most_per_batch;
  const double wanted = std::max(kPassNanoseconds / (share * nanoseconds + setup),
                                 kLeastSamples / (share * graph.samples));
  const double affordable = std::min(wanted, kValuesOfOneTensor / largest_tensor);
  const auto count = static_cast<size_t>(std::min(std::max(std::ceil(affordable), 2.0), units));

  Samples samples{.all = all_};
  for (size_t index = 0; index < count; ++index) {
    auto& role = index % kUnitsPerHeldOut == 1 ? samples.held_out : samples.fitting;
    role.push_back(WithFiniteValues(units_[index]));
  }
  // Judging costs less than fitting, and a few unusual samples can decide a figure. So it takes as
  // many again if there are any, and more still if each has only a few outputs.
  double outputs = kInfinity;
  for (const ValueId value : graph.outputs)
    outputs = std::min(outputs, share * graph.values[value].size());
  const size_t least = count / kUnitsPerHeldOut;
  const double more = std::max<double>(least, std::min(kJudgedValues / outputs, 2.0 * count));
  for (size_t index = count; index < std::min(units, count + more); ++index) {
    samples.held_out.push_back(WithFiniteValues(units_[index]));
  }
  const bool squeezes = SqueezesOneSample(graph, runtime);
  const double size =
      std::max(std::min(count / kLeastBatches, most_per_batch), squeezes ? 2.0 : 1.0);
  if (!independent_) {  // Whole batches can differ and still share samples, as shuffled epochs do.
    const FittedSamples fitted(samples.fitting);
    std::erase_if(samples.held_out, [&](const Batch& batch) { return fitted.WouldFlatter(batch); });
  }
  for (std::vector<Batch>* role : {&samples.fitting, &samples.held_out}) {
    if (independent_) *role = Regroup(*role, static_cast<size_t>(size));
    if (squeezes) std::erase_if(*role, [](const Batch& batch) { return SampleCount(batch) == 1; });
  }
  if (samples.fitting.empty()) samples = {.fitting = {typical_}, .all = all_};
  return samples;
}

}  // namespace quantscope::convert
