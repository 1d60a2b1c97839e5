#include "observers/net_recorder.h"

#include <fmt/format.h>

#include <condition_variable>
#include <map>
#include <set>

#include "observers/dump_names.h"
#include "observers/registry.h"
#include "quant/log.h"
#include "quant/range.h"
#include "quant/warnings.h"

namespace quantscope {
namespace {

// Beyond both of these, a period stays open and runs on into the next.
constexpr size_t kMaxWaitingBytes = size_t{64} << 20;
constexpr size_t kMinWaitingPeriods = 4;

size_t MemoryBytes(const std::vector<TensorRecord>& tensors) {
  size_t bytes = 0;
  for (const TensorRecord& tensor : tensors) {
    bytes += sizeof(tensor) + tensor.histogram.MemoryBytes();
    for (const Histogram& channel : tensor.channels) bytes += channel.MemoryBytes();
  }
  return bytes;
}

// Works on a copy, so that running out of memory leaves both terms whole.
Histogram Sum(Histogram sum, const Histogram& more, bool ranges_only) {
  sum.Merge(more);
  return ranges_only ? KeepRange(sum) : std::move(sum);
}

// Copies may disagree on a tensor's number of channels. The first to have any decides.
void MergeChannels(std::vector<Histogram> more, std::vector<Histogram>& sum) {
  if (sum.empty()) {
    for (Histogram& channel : more) channel.Compact();
    sum = std::move(more);
  } else if (sum.size() == more.size()) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i].Merge(more[i]);
  }
}

bool IsSpare(const NetRecorder::Copy& copy) {
  return copy.retired && !copy.running &&
         std::ranges::none_of(copy.tensors, &TensorRecorder::uses_device);
}

void DropChannels(std::vector<TensorRecord>& tensors) {
  for (TensorRecord& tensor : tensors) tensor.channels.clear();
}

}  // namespace

// What a copy has handed in, or else the mark that ends a period.
struct NetRecorder::Part {
  std::vector<TensorRecord> tensors;
  std::vector<Histogram> derived;  // More for each of them, or empty.
  uint64_t runs = 0;
  size_t bytes = 0;
  uint64_t ends_period = 0;
};

struct NetRecorder::Counts {
  struct Closed {
    Period period;
    size_t bytes = 0;
  };

  explicit Counts(const Dump& blank) : total(blank), period(blank) {}

  std::atomic<uint64_t> version = 0;
  std::atomic<size_t> waiting_periods = 0;
  std::atomic<size_t> waiting_bytes = 0;
  std::atomic<bool> out_of_memory = false;

  std::mutex sums_mutex;  // Taken before the other, and never by a running net.
  uint64_t id = RandomId();
  std::optional<Part> settling;  // Partly merged, if memory ran out.
  Dump total;
  Dump period;  // The open one.
  std::deque<Closed> closed;
  std::set<std::pair<size_t, Oddity>> warned;

  std::mutex copies_mutex;
  std::condition_variable handed_in;
  std::vector<std::shared_ptr<Copy>> copies;
  std::deque<Part> queue;
  uint64_t started_runs = 0;
  uint64_t finished_runs = 0;
  bool said_disk_is_slow = false;
  std::set<size_t> unobservable;
  std::map<std::string, std::vector<std::string>> unsaid;  // Their names, by reason.
};

NetRecorder::Deadline NetRecorder::UsualDeadline() {
  return std::chrono::steady_clock::now() + std::chrono::seconds(2);
}

NetRecorder::NetRecorder(Dump blank, ObserverOptions options, int standing)
    : blank_(std::move(blank)),
      options_(std::move(options)),
      standing_(standing),
      counts_(std::make_unique<Counts>(blank_)) {}

NetRecorder::~NetRecorder() = default;

void NetRecorder::RestartInChild() {
  TheRegistry().abandoned.emplace_back(std::exchange(counts_, std::make_unique<Counts>(blank_)));
}

std::shared_ptr<NetRecorder::Copy> NetRecorder::AddCopy(std::vector<DerivationRule> rules) {
  auto copy = std::make_shared<Copy>();
  const std::scoped_lock lock(counts_->copies_mutex);
  for (auto& other : counts_->copies) {
    if (!IsSpare(*other) || other->derived->rules() != rules) continue;
    // Its former net still holds the old one, and must go on finding that retired.
    std::swap(*copy, *other);
    std::swap(copy->retired, other->retired);
    return other = std::move(copy);
  }
  copy->derived = std::make_unique<DerivedCounts>(std::move(rules));
  for (size_t i = 0; i < blank_.tensors.size(); ++i) {
    TensorRecorder& tensor = copy->tensors.emplace_back(options_.statistic, options_.channel_axis);
    if (counts_->out_of_memory) tensor.DropChannels();
  }
  return counts_->copies.emplace_back(std::move(copy));
}

void NetRecorder::Retire(Copy& copy) noexcept {
  try {
    {
      const std::scoped_lock lock(counts_->copies_mutex);
      copy.retired = true;
      const auto spares =
          std::ranges::count_if(counts_->copies, [](auto& c) { return IsSpare(*c); });
      if (copy.running || (IsSpare(copy) && spares == 1)) return;
      HandIn(copy);
      std::erase_if(counts_->copies, [&](const auto& other) { return other.get() == &copy; });
    }
    // Or nets that come and go would fill the queue.
    const std::scoped_lock lock(counts_->sums_mutex);
    Settle();
  } catch (const std::exception&) {
    NoteOutOfMemory();  // The counts are still listed, for the next reader.
  }
}

bool NetRecorder::AnyRunning() {
  const std::scoped_lock lock(counts_->copies_mutex);
  return std::ranges::any_of(counts_->copies, &Copy::running);
}

bool NetRecorder::HasRun() const {
  const std::scoped_lock lock(counts_->copies_mutex);
  return counts_->started_runs != 0;
}

NetRecorder::Run NetRecorder::StartRun(Copy& copy) {
  const std::scoped_lock lock(counts_->copies_mutex);
  if (copy.retired) return Run::kNone;
  copy.running = true;
  if (counts_->started_runs++ % options_.every_nth_run != 0) return Run::kPassedOver;
  copy.has_counts = true;
  return Run::kObserved;
}

bool NetRecorder::FinishRun(Copy& copy, Run run, bool failed) {
  const std::scoped_lock lock(counts_->copies_mutex);
  copy.running = false;
  if (run == Run::kObserved) {
    copy.has_counts = true;
    copy.runs += failed ? 0 : 1;
  }
  if (copy.asked) HandIn(copy);
  LogUnobservable();
  if (failed || options_.dump_freq < 0) return false;
  const uint64_t runs = ++counts_->finished_runs;
  return runs % options_.dump_freq == 0 && ClosePeriod(runs / options_.dump_freq);
}

// Needs copies_mutex. If it throws, no counts have moved.
void NetRecorder::HandIn(Copy& copy) {
  if (copy.has_counts) {
    Part& part = counts_->queue.emplace_back(
        Part{.tensors = std::vector<TensorRecord>(copy.tensors.size())});
    part.derived = copy.derived->Take();
    for (size_t i = 0; i < part.tensors.size(); ++i) {
      if (!copy.tensors[i].MoveTo(part.tensors[i])) counts_->out_of_memory = true;
    }
    part.runs = std::exchange(copy.runs, 0);
    part.bytes = MemoryBytes(part.tensors);
    for (const Histogram& more : part.derived) part.bytes += more.MemoryBytes();
    counts_->waiting_bytes += part.bytes;
    ++counts_->version;
  }
  copy.has_counts = copy.asked = false;
  counts_->handed_in.notify_all();
}

// Needs copies_mutex.
bool NetRecorder::ClosePeriod(uint64_t number) {
  if (counts_->waiting_periods >= kMinWaitingPeriods &&
      counts_->waiting_bytes >= kMaxWaitingBytes) {
    if (!std::exchange(counts_->said_disk_is_slow, true)) {
      LogWarning(fmt::format("{}: the disk is behind, so some periodic dumps will cover more runs",
                             options_.path.string()));
    }
    return false;
  }
  for (const auto& copy : counts_->copies) {
    const bool asked = copy->asked && copy->running;  // A reader still waits for that run's end.
    HandIn(*copy);
    copy->asked = asked;
  }
  counts_->queue.push_back({.ends_period = number});
  ++counts_->waiting_periods;
  return true;
}

void NetRecorder::Collect(Deadline deadline) {
  std::unique_lock lock(counts_->copies_mutex);
  auto& copies = counts_->copies;
  for (const auto& copy : copies) {
    if (copy->running) {
      copy->asked = true;
    } else {
      HandIn(*copy);
    }
  }
  counts_->handed_in.wait_until(lock, deadline,
                                [&] { return std::ranges::none_of(copies, &Copy::asked); });
  const bool is_late = std::chrono::steady_clock::now() >= deadline;
  for (const auto& copy : copies) {
    if (is_late && copy->asked) HandIn(*copy);
  }
  std::erase_if(copies, [](const auto& copy) {
    return copy->retired && !copy->running && !copy->has_counts;
  });
}

// Needs sums_mutex. It can be called again after it has thrown.
void NetRecorder::Settle() {
  Counts& counts = *counts_;
  std::unique_lock lock(counts.copies_mutex);
  // Only the parts queued by now, or a busy net would keep the caller here for ever.
  for (size_t left = counts.queue.size(); counts.settling || left > 0;) {
    if (!counts.settling) {
      counts.settling = std::move(counts.queue.front());
      counts.queue.pop_front();
      --left;
    }
    lock.unlock();
    Absorb(*counts.settling);
    counts.settling.reset();
    lock.lock();
  }
  if (!counts.out_of_memory) return;
  DropChannels(counts.total.tensors);
  DropChannels(counts.period.tensors);
  for (Counts::Closed& closed : counts.closed) DropChannels(closed.period.dump.tensors);
}

void NetRecorder::Absorb(Part& part) {
  Counts& counts = *counts_;
  const bool has_periods = options_.dump_freq > 0;
  // Each tensor leaves the part once it is in both sums.
  for (; !part.tensors.empty(); part.tensors.pop_back()) {
    TensorRecord& more = part.tensors.back();
    TensorRecord& total = counts.total.tensors[part.tensors.size() - 1];
    TensorRecord& period = counts.period.tensors[part.tensors.size() - 1];
    if (part.derived.size() == part.tensors.size()) {
      more.histogram.Merge(part.derived.back());
      part.derived.pop_back();
    }
    Histogram new_total = Sum(total.histogram, more.histogram, blank_.ranges_only);
    if (has_periods) period.histogram = Sum(period.histogram, more.histogram, blank_.ranges_only);
    total.histogram = std::move(new_total);
    period.integral = total.integral |= more.integral;
    for (TensorRecord* sum : {&total, &period}) sum->int8 = Joined(sum->int8, more.int8);
    try {
      if (counts.out_of_memory) continue;
      if (has_periods) MergeChannels(more.channels, period.channels);
      MergeChannels(std::move(more.channels), total.channels);
    } catch (const std::bad_alloc&) {
      NoteOutOfMemory();
    }
  }
  counts.total.runs += part.runs;
  counts.period.runs += std::exchange(part.runs, 0);
  counts.waiting_bytes -= std::exchange(part.bytes, 0);
  if (part.ends_period == 0) return;

  const uint64_t runs = counts.period.runs;
  counts.period.run_set = RunSet::Observed(counts.id, counts.total.runs - runs, runs);
  counts.closed.push_back({{part.ends_period, blank_}, MemoryBytes(counts.period.tensors)});
  std::swap(counts.closed.back().period.dump, counts.period);
  counts.waiting_bytes += counts.closed.back().bytes;
}

uint64_t NetRecorder::version() const { return counts_->version; }

size_t NetRecorder::ClosedPeriods() const { return counts_->waiting_periods; }

NetRecorder::Period NetRecorder::TakePeriod() {
  const std::scoped_lock lock(counts_->sums_mutex);
  if (counts_->closed.empty()) Settle();
  Period period = std::move(counts_->closed.front().period);
  counts_->waiting_bytes -= counts_->closed.front().bytes;
  counts_->closed.pop_front();
  --counts_->waiting_periods;
  return period;
}

Dump NetRecorder::Total() {
  const std::scoped_lock lock(counts_->sums_mutex);
  Settle();
  Dump total = counts_->total;
  total.run_set = RunSet::Observed(counts_->id, 0, total.runs);
  return total;
}

Dump NetRecorder::Snapshot() {
  Collect(UsualDeadline());
  return Total();
}

void NetRecorder::Reset() {
  Collect(UsualDeadline());
  Counts& counts = *counts_;
  const std::scoped_lock lock(counts.sums_mutex, counts.copies_mutex);
  counts.total = counts.period = blank_;
  counts.settling.reset();
  counts.closed.clear();
  counts.queue.clear();
  counts.waiting_periods = counts.waiting_bytes = 0;
  counts.id = RandomId();
}

void NetRecorder::NoteUnobservable(size_t tensor_index, std::string_view reason) {
  const TensorRecord& tensor = blank_.tensors[tensor_index];
  const std::scoped_lock lock(counts_->copies_mutex);
  if (!counts_->unobservable.insert(tensor_index).second || IsBookkeeping(tensor)) return;
  counts_->unsaid[std::string(reason)].push_back(Describe(tensor.key));
}

// Needs copies_mutex. It comes at the end of a run, so that tensors can share a line.
void NetRecorder::LogUnobservable() {
  for (const auto& [reason, names] : counts_->unsaid) WarnUnobservable(names, reason);
  counts_->unsaid.clear();
}

void NetRecorder::WarnAbout(const Dump& dump) {
  std::vector<const TensorRecord*> tensors;
  const std::scoped_lock sums_lock(counts_->sums_mutex);
  {
    const std::scoped_lock lock(counts_->copies_mutex);
    for (size_t i = 0; i < dump.tensors.size(); ++i) {
      const bool named =
          counts_->unobservable.contains(i) && dump.tensors[i].histogram.count() == 0;
      if (!named) tensors.push_back(&dump.tensors[i]);
    }
  }
  const auto is_new = [&](const TensorRecord& tensor, Oddity oddity) {
    return counts_->warned.emplace(&tensor - dump.tensors.data(), oddity).second;
  };
  for (const std::string& line : WarningsAbout(tensors, is_new)) LogWarning(line);
}

void NetRecorder::NoteOutOfMemory() noexcept {
  if (counts_->out_of_memory.exchange(true)) return;
  {
    const std::scoped_lock lock(counts_->copies_mutex);
    for (Part& part : counts_->queue) DropChannels(part.tensors);
    for (const auto& copy : counts_->copies) {
      for (TensorRecorder& tensor : copy->tensors) tensor.DropChannels();
    }
  }
  try {
    LogError(OutOfMemoryMessage());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): Detach still reports it.
  }
}

bool NetRecorder::ran_out_of_memory() const { return counts_->out_of_memory; }

std::string NetRecorder::OutOfMemoryMessage() const {
  const bool has_channels = options_.channel_axis || options_.statistic == Statistic::kColumnMax;
  return fmt::format("out of memory while observing net '{}', so {}", blank_.net_name,
                     has_channels ? "its tensors are counted only as wholes; select fewer of them"
                                  : "some of its values may not have been counted");
}

}  // namespace quantscope
