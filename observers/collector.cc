#include "observers/collector.h"

#include <thread>

#include "observers/net_layout.h"
#include "quant/error.h"
#include "quant/log.h"

namespace quantscope {
namespace {

// Caffe2 tells nets of one name apart by appending _1, _2 and so on.
std::string_view FamilyName(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool numbered = last != std::string_view::npos && last + 1 < name.size();
  return numbered && name[last] == '_' ? name.substr(0, last) : name;
}

}  // namespace

Collector::~Collector() {
  std::unique_lock lock(mutex_);
  periods_written_.wait(lock, [this] { return !writing_periods_; });
}

NetRecorder* Collector::RecorderFor(const caffe2::NetDef& net, const ObserverOptions& options) {
  if (!options.op_filter.empty() &&
      std::ranges::count(net.op(), options.op_filter, &caffe2::OperatorDef::type) == 0) {
    return nullptr;
  }
  Dump blank = BlankDump(net, options);
  if (blank.tensors.empty()) return nullptr;
  const std::scoped_lock lock(mutex_);
  for (NetRecorder& known : recorders_) {
    if (!options.mul_nets && known.options() == options && known.blank().SameNet(blank) &&
        FamilyName(known.blank().net_name) == FamilyName(blank.net_name)) {
      return &known;
    }
  }
  const int standing = ExternalReads(net).empty() ? 0 : CountOperators(net);
  return &recorders_.emplace_back(std::move(blank), options, standing);
}

std::vector<NetRecorder*> Collector::Recorders() {
  const std::scoped_lock lock(mutex_);
  std::vector<NetRecorder*> recorders;
  for (NetRecorder& recorder : recorders_) recorders.push_back(&recorder);
  std::ranges::stable_sort(recorders, std::greater(), &NetRecorder::standing);
  return recorders;
}

void Collector::WritePeriodsSoon() {
  const std::scoped_lock lock(mutex_);
  periods_waiting_ = true;
  if (writing_periods_) return;
  std::thread([this] {
    std::unique_lock thread_lock(mutex_);
    while (std::exchange(periods_waiting_, false)) {
      thread_lock.unlock();
      for (NetRecorder* net : Recorders()) {
        const std::scoped_lock writer_lock(writer_mutex_);
        WritePeriods(*net);
      }
      thread_lock.lock();
    }
    writing_periods_ = false;
    periods_written_.notify_all();
  }).detach();
  writing_periods_ = true;
}

// Only those closed by now, or a busy net would keep the caller here for ever.
void Collector::WritePeriods(NetRecorder& net) {
  for (size_t left = net.ClosedPeriods(); left > 0; --left) {
    try {
      writer_.WritePeriod(net, *Recorders().front(), net.TakePeriod());
    } catch (const std::exception& error) {
      Report(error);
    }
  }
}

void Collector::WriteTotal(NetRecorder& net, bool force) {
  if (net.options().path.empty()) return;
  const std::scoped_lock lock(writer_mutex_);
  WritePeriods(net);
  writer_.WriteTotal(net, *Recorders().front(), force);
}

void Collector::WriteAll(bool force) {
  std::string first_error;
  for (NetRecorder* net : Recorders()) {
    try {
      WriteTotal(*net, force);
    } catch (const std::exception& error) {
      if (first_error.empty()) first_error = error.what();
    }
  }
  if (!first_error.empty()) throw Error(first_error);
}

void Collector::WriteOrLog(NetRecorder& net) noexcept {
  try {
    WriteTotal(net, /*force=*/false);
  } catch (const std::exception& error) {
    Report(error);
  }
}

void Collector::WriteFinishedNets() {
  const std::vector<NetRecorder*> recorders = Recorders();
  if (std::ranges::any_of(recorders, &NetRecorder::AnyRunning)) return;
  for (NetRecorder* net : recorders) {
    if (!net->HasCopies()) WriteOrLog(*net);
  }
}

void Collector::WriteNetsWithData() {
  for (NetRecorder* net : Recorders()) {
    if (net->version() != NetRecorder::kNoDataYet) WriteOrLog(*net);
  }
}

void Collector::Reset() {
  const std::scoped_lock lock(writer_mutex_);
  for (NetRecorder* net : Recorders()) {
    WritePeriods(*net);
    net->Reset();
  }
  writer_.ForgetUnwrittenPeriods();
}

void Collector::Report(const std::exception& error) {
  LogError(error.what());
  const std::scoped_lock lock(mutex_);
  last_error_ = error.what();
}

std::string Collector::last_error() {
  const std::scoped_lock lock(mutex_);
  return last_error_;
}

}  // namespace quantscope
