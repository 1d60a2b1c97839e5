#include "observers/derived_counts.h"

#include <cfloat>

#include "caffe2/core/scope_guard.h"
#include "observers/tensor_recorder.h"
#include "quant/count_kernel.h"

namespace quantscope {
namespace {

constexpr size_t kWorthDeriving =
    TensorRecorder::kMostWaiting;     // Smaller tensors are cheap anyway.
constexpr size_t kWorthACopy = 8192;  // Counting these takes twice as long as copying a histogram.

std::optional<std::span<const float>> FloatsIn(const caffe2::Blob& blob) {
  if (!caffe2::BlobIsTensorType(blob, caffe2::CPU)) return std::nullopt;
  const auto& tensor = blob.Get<caffe2::Tensor>();
  if (!tensor.IsType<float>() || !tensor.storage_initialized()) return std::nullopt;
  return std::span(tensor.data<float>(), tensor.numel());
}

// A Relu then turns the smallest positive values into zeros too.
bool TreatsDenormalsAsZero() {
  const volatile float smallest = FLT_TRUE_MIN;
  return smallest == 0;
}

Histogram FinitePart(const Histogram& histogram, bool rectified) {
  Histogram::State state = histogram.state();
  state.nans = state.infinities = 0;
  if (rectified && histogram.count() != 0) {
    for (const uint64_t count : std::exchange(state.sides[kNegative], {}).counts)
      state.zeros += count;
    state.min = std::max(state.min, 0.0);
    state.max = std::max(state.max, 0.0);
  }
  return Histogram(state);
}

}  // namespace

DerivedCounts::DerivedCounts(std::vector<DerivationRule> rules)
    : rules_(std::move(rules)),
      stage_(rules_.empty() ? Stage::kStopped : Stage::kLearning),
      entries_(rules_.size()),
      settled_(rules_.size()) {}

void DerivedCounts::Plan() {
  stage_ = Stage::kStopped;
  for (size_t index = 0; index < rules_.size(); ++index) {
    const auto& [sources, rectifies, rule_is_certain] = rules_[index];
    std::vector<Term> terms;
    for (const size_t source : sources) {
      if (entries_[source].terms.empty()) terms.push_back({source, false});
      std::ranges::copy(entries_[source].terms, std::back_inserter(terms));
    }
    const bool certain = rule_is_certain && terms[0].root == sources[0];
    const auto is_float = [&](size_t source) { return entries_[source].size != 0; };
    if (terms.empty() || !std::ranges::all_of(sources, is_float) ||
        entries_[index].size < (certain ? kWorthDeriving : kWorthACopy * terms.size())) {
      continue;
    }
    for (Term& term : terms) {
      term.rectified |= rectifies;
      entries_[term.root].is_root = true;
      entries_[term.root].keeps_before |= !certain;
    }
    if (certain) entries_[sources[0]].certain_followers.push_back(index);
    entries_[index].terms = std::move(terms);
    rectifies_ |= rectifies;
    stage_ = Stage::kDeriving;
  }
}

bool DerivedCounts::Record(size_t index, const caffe2::Blob& blob, const caffe2::OperatorBase& op) {
  if (entries_.empty()) return false;
  Entry& entry = entries_[index];
  if (stage_ == Stage::kLearning) {
    entry.size = op.HasAsyncPart() ? 0 : FloatsIn(blob).value_or(std::span<float>()).size();
    return false;
  }
  if (!entry.is_root && entry.terms.empty()) return false;

  const std::optional<std::span<const float>> values = FloatsIn(blob);
  std::shared_lock lock(mutex_);
  const bool was_foreseen = entry.run == run_;
  if (!was_foreseen && stage_ != Stage::kDeriving) return false;
  if (!was_foreseen && (!values || (rectifies_ && TreatsDenormalsAsZero()))) {
    lock.unlock();
    const std::scoped_lock alone(mutex_);
    Settle();
    stage_ = Stage::kStopped;
    return false;
  }
  entry.run = run_;
  entry.is_root ? CountRoot(entry, *values) : CountNotFinite(index, *values);
  return true;
}

void DerivedCounts::CountRoot(Entry& root, std::span<const float> values) {
  for (const size_t follower : root.certain_followers) entries_[follower].run = run_;
  const auto not_finite = [&] { return root.unsettled.nan_count() + root.unsettled.inf_count(); };
  const uint64_t earlier = not_finite();
  try {
    if (root.keeps_before) root.before = root.unsettled;
    root.unsettled.Add(values);
  } catch (const std::bad_alloc&) {
    root.unsettled = root.before = {};  // Their bins no longer add up.
    throw;
  }
  root.not_finite = not_finite() - earlier;
}

// What a Relu makes of NaN depends on the instructions it uses, so the tensor itself is asked.
void DerivedCounts::CountNotFinite(size_t index, std::span<const float> values) {
  uint64_t given = 0;
  for (const Term& term : entries_[index].terms) given += entries_[term.root].not_finite;
  if (given == 0) return;
  const Tally tally = FindRange(values.data(), values.size(), ElementType::kFloat32);
  settled_[index].AddRepeated(
      std::array<Histogram::Repeated, 3>{{{NAN, tally.nans},
                                          {INFINITY, tally.infinities},
                                          {0, given - tally.nans - tally.infinities}}});
}

// Needs the lock alone. If it throws, nothing has changed.
void DerivedCounts::Settle() {
  if (stage_ != Stage::kDeriving) return;
  std::vector<Histogram> settled = settled_;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    settled[index].Merge(entry.unsettled);
    for (const auto& [root_index, rectified] : entry.terms) {
      const Entry& root = entries_[root_index];
      const bool is_behind = root.run == run_ && entry.run != run_;
      settled[index].Merge(FinitePart(is_behind ? root.before : root.unsettled, rectified));
    }
  }
  settled_ = std::move(settled);
  for (Entry& entry : entries_) {
    entry.unsettled = entry.before = {};
    if (entry.run == run_) stage_ = Stage::kPausedForThisRun;
  }
}

void DerivedCounts::FinishRun(bool failed) {
  if (entries_.empty()) return;
  const std::scoped_lock lock(mutex_);
  const auto is_behind = [&](const Entry& entry) {
    return !entry.terms.empty() && entry.run != run_;
  };
  const auto count_run = caffe2::MakeGuard([&] { ++run_; });
  if (stage_ == Stage::kDeriving && std::ranges::any_of(entries_, is_behind)) Settle();
  if (stage_ == Stage::kPausedForThisRun) stage_ = Stage::kDeriving;
  if (stage_ == Stage::kLearning && !failed) Plan();
}

std::vector<Histogram> DerivedCounts::Take() {
  const auto lock = LockUnlessStuck(mutex_);
  if (!lock || std::ranges::none_of(entries_, &Entry::is_root)) return {};
  Settle();
  return std::exchange(settled_, std::vector<Histogram>(settled_.size()));
}

}  // namespace quantscope
