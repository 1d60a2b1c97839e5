#include "observers/dump_writer.h"

#include <fmt/format.h>

#include <random>

#include "observers/dump_names.h"
#include "quant/dump_file.h"
#include "quant/error.h"
#include "quant/file.h"
#include "quant/json_format.h"
#include "quant/log.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

// All that a text file can tell about its net.
std::string Outline(const Dump& dump) {
  std::string outline;
  for (const TensorRecord& tensor : dump.tensors) {
    if (!tensor.is_input()) outline += fmt::format("{} {}\n", tensor.op_type, tensor.key.blob);
  }
  return outline;
}

// An earlier observer, or another process, may have left a dump of another net under this name.
void SetAsideIfOfAnotherNet(const fs::path& path, const Dump& ours) {
  if (!fs::is_regular_file(path)) return;
  Dump theirs;
  try {
    theirs = ReadDump(path);
  } catch (const Error&) {
    return;  // Not a dump.
  }
  const bool is_text = theirs.fingerprint.empty();
  if (is_text ? Outline(theirs) == Outline(ours) : theirs.fingerprint == ours.fingerprint) return;
  const fs::path aside = SiblingPath(path, "earlier", theirs.fingerprint + Outline(theirs));
  fs::copy_file(path, aside, fs::copy_options::overwrite_existing);
  LogWarning(fmt::format("{} held another net's dump, now in {}", path.string(), aside.string()));
}

}  // namespace

std::string FormatDump(const Dump& dump, const fs::path& path, const ObserverOptions& options) {
  if (IsJsonName(path)) return FormatJson(dump);
  return options.statistic == Statistic::kColumnMax ? FormatColumns(dump, options.text)
                                                    : FormatText(dump, options.text);
}

DumpWriter::History& DumpWriter::HistoryOf(const NetRecorder& net) {
  const auto [entry, is_new] = histories_.try_emplace(&net);
  std::string& tag = entry->second.tag;
  if (is_new && net.options().mul_nets) {
    // Shaped like the address that Caffe2's observers use, which a later net can reuse.
    std::random_device random;
    tag = fmt::format(".0x{:04x}{:08x}", random() & 0xFFFF, random());
  } else if (is_new) {
    std::string fresh = net.blank().net_name + net.blank().fingerprint;
    const auto taken = [&](const auto& other) { return other.second.tag == fresh; };
    while (std::ranges::any_of(histories_, taken)) fresh += '+';
    tag = fresh;
  }
  return entry->second;
}

fs::path DumpWriter::MainPath(const NetRecorder& net, uint64_t period) const {
  const fs::path& path = net.options().path;
  return PeriodPath(getpid() == process_ ? path : ForkPath(path, getpid()), period);
}

fs::path DumpWriter::PathOf(const NetRecorder& net, uint64_t period) {
  fs::path path = MainPath(net, period);
  const std::string& tag = HistoryOf(net).tag;
  if (net.options().mul_nets) return path += tag;
  return &net == name_holder_ ? path : SiblingPath(path, net.blank().net_name, tag);
}

void DumpWriter::HandNameTo(const NetRecorder& main) {
  if (name_holder_ != nullptr && name_holder_ != &main && !name_holder_->options().mul_nets) {
    const NetRecorder& former = *name_holder_;
    const History& history = HistoryOf(former);
    for (uint64_t period = history.written_version == 0; period <= history.last_period; ++period) {
      const fs::path path = MainPath(former, period);
      if (!fs::is_regular_file(path)) continue;
      fs::rename(path, SiblingPath(path, former.blank().net_name, history.tag));
    }
  }
  name_holder_ = &main;
}

void DumpWriter::Write(NetRecorder& net, const Dump& dump, uint64_t period) {
  net.WarnAbout(dump);
  const fs::path path = PathOf(net, period);
  const bool is_first = period != 0 || HistoryOf(net).written_version == 0;
  StagedFile file(path, FormatDump(dump, net.options().path, net.options()));
  if (is_first && net.options().statistic != Statistic::kColumnMax) {
    SetAsideIfOfAnotherNet(path, dump);
  }
  file.Commit();
  if (is_first && period == 0 && &net != name_holder_ && !net.options().mul_nets) {
    LogWarning(fmt::format("several nets name {}, so net '{}' went to {}",
                           net.options().path.string(), dump.net_name, path.string()));
  }
}

void DumpWriter::WriteTotal(NetRecorder& net, const NetRecorder& main, bool force) {
  const uint64_t version = net.version();
  if (!force && HistoryOf(net).written_version == version) return;
  HandNameTo(main);
  Write(net, net.Snapshot(), 0);
  HistoryOf(net).written_version = version;
}

void DumpWriter::WritePeriod(NetRecorder& net, const NetRecorder& main,
                             NetRecorder::Period period) {
  History& history = HistoryOf(net);
  if (history.unwritten) {
    history.unwritten->Merge(period.dump);
  } else if (period.dump.runs == 0 && net.options().every_nth_run > 1) {
    return;
  } else {
    history.unwritten = std::move(period.dump);
  }
  HandNameTo(main);
  Write(net, *history.unwritten, period.number);
  history.unwritten.reset();
  history.last_period = std::max(history.last_period, period.number);
}

void DumpWriter::ForgetUnwrittenPeriods() {
  for (auto& [net, history] : histories_) history.unwritten.reset();
}

}  // namespace quantscope
