#include "observers/net_recorder.h"

#include <fmt/format.h>

#include "quant/log.h"

namespace quantscope {
namespace {

// Beyond both of these, a period stays open and runs on into the next.
constexpr size_t kMaxClosedBytes = size_t{64} << 20;
constexpr size_t kMinClosedPeriods = 4;

size_t MemoryBytes(const Dump& dump) {
  size_t bytes = 0;
  for (const TensorRecord& tensor : dump.tensors) {
    bytes += sizeof(tensor) + tensor.histogram.MemoryBytes();
    for (const Histogram& channel : tensor.channels) bytes += channel.MemoryBytes();
  }
  return bytes;
}

void FoldChannels(const std::vector<Histogram>& channels, Histogram& whole) {
  for (const Histogram& channel : channels) whole.Merge(channel);
}

// Copies may disagree on a tensor's number of channels. The first to have any decides, and the
// values of the others still count in the whole.
void Accumulate(Dump part, Dump& sum) {
  sum.runs += part.runs;
  for (size_t i = 0; i < sum.tensors.size(); ++i) {
    TensorRecord& tensor = part.tensors[i];
    const size_t channels = sum.tensors[i].channels.size();
    if (channels != 0 && tensor.channels.size() != channels) {
      FoldChannels(tensor.channels, tensor.histogram);
      tensor.channels.clear();
    }
    sum.tensors[i].Merge(tensor, sum.ranges_only);
  }
}

Dump Completed(Dump dump) {
  for (TensorRecord& tensor : dump.tensors) FoldChannels(tensor.channels, tensor.histogram);
  return dump;
}

}  // namespace

NetRecorder::NetRecorder(Dump blank, ObserverOptions options, int standing)
    : blank_(std::move(blank)),
      options_(std::move(options)),
      standing_(standing),
      total_(blank_),
      of_former_copies_(blank_),
      said_(blank_.tensors.size()) {}

NetRecorder::Copy* NetRecorder::AddCopy(const void* net) {
  const std::scoped_lock lock(open_mutex_);
  if (std::ranges::any_of(copies_, [&](const Copy& copy) { return copy.net == net; }))
    return nullptr;
  Copy& copy = copies_.emplace_back();
  copy.net = net;
  for (size_t i = 0; i < blank_.tensors.size(); ++i) {
    copy.tensors.emplace_back(options_.statistic, options_.channel_axis);
  }
  return &copy;
}

void NetRecorder::RemoveCopy(Copy& copy) {
  const std::scoped_lock lock(open_mutex_);
  Accumulate(MoveOut(copy), of_former_copies_);
  copies_.remove_if([&](const Copy& other) { return &other == &copy; });
}

bool NetRecorder::HasCopies() {
  const std::scoped_lock lock(open_mutex_);
  return !copies_.empty();
}

bool NetRecorder::AnyRunning() {
  const std::scoped_lock lock(open_mutex_);
  return std::ranges::any_of(copies_, [](const Copy& copy) { return copy.running.load(); });
}

bool NetRecorder::StartRun() {
  return options_.every_nth_run == 1 || started_runs_++ % options_.every_nth_run == 0;
}

bool NetRecorder::FinishRun() {
  if (options_.dump_freq < 0) return false;
  const uint64_t runs = ++finished_runs_;
  return runs % options_.dump_freq == 0 && ClosePeriod(runs / options_.dump_freq);
}

bool NetRecorder::ClosePeriod(uint64_t number) {
  const std::scoped_lock lock(open_mutex_);
  if (closed_.size() >= kMinClosedPeriods && closed_bytes_ >= kMaxClosedBytes) {
    if (!std::exchange(said_disk_is_slow_, true)) {
      LogWarning(fmt::format("{}: the disk is behind, so some periodic dumps will cover more runs",
                             options_.path.string()));
    }
    return false;
  }
  ClosedPeriod& period = closed_.emplace_back(ClosedPeriod{.number = number});
  period.parts.push_back(std::exchange(of_former_copies_, blank_));
  for (Copy& copy : copies_) period.parts.push_back(MoveOut(copy));
  for (const Dump& part : period.parts) period.bytes += MemoryBytes(part);
  closed_bytes_ += period.bytes;
  return true;
}

Dump NetRecorder::MoveOut(Copy& copy) const {
  Dump part = blank_;
  part.runs = copy.runs.exchange(0);
  for (size_t i = 0; i < part.tensors.size(); ++i) copy.tensors[i].MoveTo(part.tensors[i]);
  return part;
}

size_t NetRecorder::ClosedPeriods() {
  const std::scoped_lock lock(open_mutex_);
  return closed_.size();
}

NetRecorder::Period NetRecorder::TakePeriod() {
  const std::scoped_lock total_lock(total_mutex_);
  std::unique_lock open_lock(open_mutex_);
  ClosedPeriod closed = std::move(closed_.front());
  closed_.pop_front();
  closed_bytes_ -= closed.bytes;
  open_lock.unlock();

  Dump sum = blank_;
  for (Dump& part : closed.parts) Accumulate(std::move(part), sum);
  Accumulate(sum, total_);
  return {closed.number, Completed(std::move(sum))};
}

Dump NetRecorder::Snapshot() {
  const std::scoped_lock total_lock(total_mutex_);
  Dump sum = total_;
  {
    const std::scoped_lock open_lock(open_mutex_);
    for (const ClosedPeriod& period : closed_) {
      for (const Dump& part : period.parts) Accumulate(part, sum);
    }
    Accumulate(of_former_copies_, sum);
    for (Copy& copy : copies_) {
      Dump part = blank_;
      part.runs = copy.runs;
      for (size_t i = 0; i < part.tensors.size(); ++i) copy.tensors[i].CopyTo(part.tensors[i]);
      Accumulate(std::move(part), sum);
    }
  }
  return Completed(std::move(sum));
}

void NetRecorder::Reset() {
  const std::scoped_lock lock(total_mutex_, open_mutex_);
  total_ = of_former_copies_ = blank_;
  closed_.clear();
  closed_bytes_ = 0;
  for (Copy& copy : copies_) MoveOut(copy);
}

void NetRecorder::WarnUnobservable(size_t tensor_index, std::string_view reason) {
  const std::scoped_lock lock(said_mutex_);
  if (std::exchange(said_[tensor_index].unobservable, true)) return;
  quantscope::WarnUnobservable(Describe(blank_.tensors[tensor_index].key), reason);
}

void NetRecorder::WarnAbout(const Dump& dump) {
  const std::scoped_lock lock(said_mutex_);
  for (size_t i = 0; i < said_.size(); ++i) {
    const TensorRecord& tensor = dump.tensors[i];
    if (said_[i].unobservable && tensor.histogram.count() == 0) continue;
    const std::string warning = tensor.Warning();
    if (std::exchange(said_[i].last_warning, warning) != warning && !warning.empty()) {
      LogWarning(warning);
    }
  }
}

}  // namespace quantscope
