#include "observers/collector.h"

#include <fmt/format.h>

#include "caffe2/core/scope_guard.h"
#include "observers/net_layout.h"
#include "observers/registry.h"
#include "observers/saver.h"
#include "quant/fail.h"
#include "quant/log.h"

namespace quantscope {
namespace {

// A net that is created anew after each step of training would otherwise get a dump for each.
constexpr int kMaxWeightVersions = 32;

// A write takes longer than many a run, so a loop over RunNetOnce does not wait for one each time.
constexpr int kEndsWrittenAtOnce = 8;
constexpr std::chrono::seconds kTimeBetweenEnds(1);

// Caffe2 tells nets of one name apart by appending _1, _2 and so on.
std::string_view FamilyName(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool numbered = last != std::string_view::npos && last + 1 < name.size();
  return numbered && name[last] == '_' ? name.substr(0, last) : name;
}

// Channels can fit in memory and still be too many to copy and format. The wholes are then saved.
template <typename Write>
void WriteWithinMemory(NetRecorder& net, Write write) {
  try {
    write();
  } catch (const std::bad_alloc&) {
    if (!net.options().channel_axis) throw;
    net.NoteOutOfMemory();
    write();
  }
}

}  // namespace

struct Collector::Output {
  bool in_forked_child = false;
  Clock::time_point refreshed = Clock::now();  // Belongs to the caller of KeepUp.
  std::atomic<int64_t> ends = 0;
  std::atomic<Clock::time_point> ends_written{};
  std::atomic<bool> has_unwritten_ends = false;

  std::mutex mutex;                     // Taken before any other.
  std::atomic<DumpWriter*> to_leave{};  // The writer, for a forked child, which cannot lock.
  std::optional<DumpWriter> writer;  // Made on first use, which most forked children never get to.
};

Collector::Lease::Lease(const std::shared_ptr<Collector>& own)
    : collector_(own->path_.empty()
                     ? own
                     : TheRegistry().files_in_use.try_emplace(own->path_, own).first->second) {
  ++collector_->leases_;
}

Collector::Lease::~Lease() {
  if (!collector_ || --collector_->leases_ > 0) return;
  // The file stays listed meanwhile, so that the end of the process waits for this write.
  collector_->Close();
  auto& files = TheRegistry().files_in_use;
  const std::scoped_lock lock(TheRegistry().mutex);
  const auto listed = files.find(collector_->path_);
  if (listed != files.end() && listed->second == collector_ && collector_->leases_ == 0) {
    files.erase(listed);
  }
}

std::shared_ptr<Collector> Collector::Create(std::filesystem::path path) {
  auto collector = std::make_shared<Collector>(std::move(path));
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.collectors, [](const auto& other) { return other.expired(); });
  registry.collectors.push_back(collector);
  return collector;
}

Collector::Collector(std::filesystem::path path)
    : path_(std::move(path)), output_(std::make_unique<Output>()) {}

Collector::~Collector() = default;

void Collector::RestartInChild() {
  if (DumpWriter* writer = output_->to_leave) writer->LeaveNameToParent();
  TheRegistry().abandoned.emplace_back(std::exchange(output_, std::make_unique<Output>()));
  output_->in_forked_child = true;
  for (Net& net : nets_) net.recorder.RestartInChild();
  last_error_.clear();
}

NetRecorder* Collector::RecorderFor(const caffe2::NetDef& net, const ObserverOptions& options) {
  if (!options.op_filter.empty() &&
      !std::ranges::contains(net.op(), options.op_filter, &caffe2::OperatorDef::type)) {
    return nullptr;
  }
  Dump blank = BlankDump(net, options);
  if (blank.tensors.empty()) return nullptr;
  const int standing = ExternalReads(net).empty() ? 0 : CountOperators(net);
  const std::scoped_lock lock(TheRegistry().mutex);
  for (Net* other : NetsLike(blank)) {
    NetRecorder& known = other->recorder;
    if (!options.mul_nets && known.options() == options && known.blank().SameNet(blank) &&
        FamilyName(known.blank().net_name) == FamilyName(blank.net_name)) {
      return &known;
    }
  }
  return &AddNet(std::move(blank), options, standing).recorder;
}

Collector::Net& Collector::AddNet(Dump blank, const ObserverOptions& options, int standing) {
  Net& net = nets_.emplace_back(std::move(blank), options, standing);
  by_fingerprint_.emplace(net.recorder.blank().fingerprint, &net);
  return net;
}

NetRecorder& Collector::RecorderForWeights(NetRecorder& family, uint64_t weights_hash) {
  int versions = 0;
  for (Net* net : NetsLike(family.blank())) {
    if (net->family != &family) continue;
    if (!net->weights_hash) net->weights_hash = weights_hash;
    if (++versions == kMaxWeightVersions || net->weights_hash == weights_hash) return net->recorder;
  }
  if (versions + 1 == kMaxWeightVersions) {
    LogWarning(fmt::format("net '{}' has run with {} sets of weights; further ones join the last",
                           family.blank().net_name, kMaxWeightVersions));
  }
  Net& net = AddNet(family.blank(), family.options(), family.standing());
  net.family = &family;
  net.weights_hash = weights_hash;
  return net.recorder;
}

std::vector<NetRecorder*> Collector::Recorders() {
  const std::scoped_lock lock(TheRegistry().mutex);
  std::vector<NetRecorder*> recorders;
  for (Net& net : nets_) recorders.push_back(&net.recorder);
  std::ranges::stable_sort(recorders, std::greater(), &NetRecorder::standing);
  return recorders;
}

// Only those closed by now, or a busy net would keep the caller here for ever.
void Collector::WritePeriods(NetRecorder& net) {
  try {
    if (net.ClosedPeriods() > 0) output_->writer->WriteFirstTotal(net);
  } catch (const std::exception& error) {
    Report(error);
  }
  for (size_t left = net.ClosedPeriods(); left > 0; --left) {
    try {
      output_->writer->WritePeriod(net, net.TakePeriod());
    } catch (const std::exception& error) {
      Report(error);
    }
  }
}

// Writes the closed periods of all nets, and the totals of those selected.
void Collector::Write(Occasion occasion, const Selection& selected) {
  if (path_.empty()) return;
  const std::scoped_lock lock(output_->mutex);
  if (!output_->writer) {
    output_->to_leave = &output_->writer.emplace(path_, output_->in_forked_child);
  }
  DumpWriter& writer = *output_->writer;
  const auto release_if_unused = caffe2::MakeGuard([&] {
    if (leases_ == 0) writer.ReleaseName();
  });

  const std::vector<NetRecorder*> nets = Recorders();
  const NetRecorder::Deadline deadline = NetRecorder::UsualDeadline();
  std::vector<NetRecorder*> due;
  for (NetRecorder* net : nets) {
    if (!selected(*net)) continue;
    net->Collect(deadline);
    if (writer.NeedsWriting(*net, occasion)) due.push_back(net);
  }
  // At the end there may be nothing to write, and yet a name to take that has become free.
  const bool may_move = occasion == Occasion::kEnd && writer.IsBesideName();
  if (due.empty() && !may_move && std::ranges::none_of(nets, &NetRecorder::ClosedPeriods)) return;

  writer.Arrange(nets, occasion);
  for (NetRecorder* net : nets) WritePeriods(*net);
  std::exception_ptr first_failure;
  for (NetRecorder* net : due) {
    try {
      WriteWithinMemory(*net, [&] { writer.WriteTotal(*net, occasion); });
    } catch (const std::exception&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  if (first_failure) std::rethrow_exception(first_failure);
}

void Collector::WriteAll(Occasion occasion) {
  try {
    Write(occasion, [](const NetRecorder&) { return true; });
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    Fail("cannot write {}: out of memory", path_.string());
  } catch (const std::exception& error) {
    Fail("cannot write {}: {}", path_.string(), error.what());
  }
}

void Collector::WriteOrLog(Occasion occasion, const Selection& selected) noexcept {
  try {
    Write(occasion, selected);
  } catch (const std::exception& error) {
    Report(error);
  }
}

Collector::Clock::time_point Collector::KeepUp() noexcept {
  double seconds = ObserverOptions().refresh_seconds;
  bool has_periods = false;
  {
    const std::scoped_lock lock(TheRegistry().mutex);
    if (!nets_.empty()) seconds = HUGE_VAL;
    for (const Net& net : nets_) {
      seconds = std::min(seconds, net.recorder.options().refresh_seconds);
      has_periods |= net.recorder.ClosedPeriods() > 0;
    }
  }
  const auto interval =
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  const bool is_due = Clock::now() >= output_->refreshed + interval;
  if (is_due) output_->refreshed = Clock::now();
  if (is_due || has_periods)
    WriteOrLog(Occasion::kRefresh, [&](const NetRecorder&) { return is_due; });

  const auto ends_due = [&] { return output_->ends_written.load() + kTimeBetweenEnds; };
  if (output_->has_unwritten_ends && Clock::now() >= ends_due()) WriteFinishedNets();
  const Clock::time_point next = output_->refreshed + interval;
  return output_->has_unwritten_ends ? std::min(next, ends_due()) : next;
}

void Collector::NoteNetEnded() noexcept {
  if (path_.empty()) return;
  const bool is_rare = Clock::now() >= output_->ends_written.load() + kTimeBetweenEnds;
  if (output_->has_unwritten_ends) return;
  if (!is_rare && output_->ends >= kEndsWrittenAtOnce) {
    output_->has_unwritten_ends = true;
    return StartSaver();
  }
  {
    const std::scoped_lock lock(TheRegistry().mutex);
    if (std::ranges::any_of(nets_, [](Net& net) { return net.recorder.AnyRunning(); })) return;
  }
  output_->ends = is_rare ? 1 : output_->ends + 1;
  WriteFinishedNets();
}

void Collector::WriteFinishedNets() noexcept {
  output_->has_unwritten_ends = false;
  output_->ends_written = Clock::now();
  WriteOrLog(Occasion::kNetEnded, [](const NetRecorder& net) { return net.probes == 0; });
  output_->ends_written = Clock::now();
}

void Collector::Close() noexcept {
  WriteOrLog(Occasion::kEnd, &NetRecorder::HasRun);
  const std::scoped_lock lock(output_->mutex);
  if (output_->writer) output_->writer->ReleaseName();
}

void Collector::Reset() {
  WriteOrLog(Occasion::kRefresh, [](const NetRecorder&) { return false; });  // The closed periods.
  const std::scoped_lock lock(output_->mutex);
  for (NetRecorder* net : Recorders()) net->Reset();
  if (output_->writer) output_->writer->ForgetUnwrittenPeriods();
}

void Collector::Report(const std::exception& error) noexcept {
  try {
    std::string message = error.what();
    if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
      message = fmt::format("cannot write {}: out of memory", path_.string());
    }
    LogError(message);
    const std::scoped_lock lock(TheRegistry().mutex);
    last_error_ = std::move(message);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): nothing can say it now.
  }
}

std::string Collector::last_error() {
  const std::scoped_lock lock(TheRegistry().mutex);
  for (const Net& net : nets_) {
    if (last_error_.empty() && net.recorder.ran_out_of_memory()) {
      return net.recorder.OutOfMemoryMessage();
    }
  }
  return last_error_;
}

void Collector::CheckMemoryLasted() {
  const std::scoped_lock lock(TheRegistry().mutex);
  for (Net& net : nets_) {
    if (net.recorder.ran_out_of_memory() && !std::exchange(net.lack_of_memory_thrown, true)) {
      throw Error(net.recorder.OutOfMemoryMessage());
    }
  }
}

}  // namespace quantscope
