#include "observers/dump_writer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <ranges>

#include "quant/dump_file.h"
#include "quant/error.h"
#include "quant/file.h"
#include "quant/json_format.h"
#include "quant/log.h"

namespace quantscope {

namespace fs = std::filesystem;

std::string FormatDump(const Dump& dump, const fs::path& path, const ObserverOptions& options) {
  if (IsJsonName(path)) return FormatJson(dump);
  return options.statistic == Statistic::kColumnMax ? FormatColumns(dump, options.text)
                                                    : FormatText(dump, options.text);
}

DumpWriter::DumpWriter(const fs::path& path, bool in_forked_child)
    : is_stream_(IsStream(path)),
      in_forked_child_(in_forked_child),
      claim_(in_forked_child && !is_stream_ ? DumpSetName(path).OfFork(getpid())
                                            : DumpSetName(path)) {}

DumpWriter::History& DumpWriter::HistoryOf(const NetRecorder& net) {
  History& history = histories_[&net];
  if (!history.label.empty()) return history;
  if (net.options().mul_nets) {
    // Shaped like the address that Caffe2's observers use, which a later net can reuse.
    history.label = fmt::format(".0x{:012x}", RandomId() >> 16);
    history.place = Place{claim_.name()};
    return history;
  }
  for (std::string identity = net.blank().net_name + net.blank().fingerprint;; identity += '+') {
    std::string label = NetLabel(net.blank().net_name, identity);
    if (!labels_.insert(label).second) continue;
    history.label = std::move(label);
    return history;
  }
}

// Gives nothing where the name belongs to other runs and we have none to put beside them.
std::optional<DumpSetName> DumpWriter::ChooseSet(std::span<NetRecorder* const> nets,
                                                 Occasion occasion) {
  if (is_stream_) return claim_.name();
  const bool has_data = std::ranges::any_of(nets, &NetRecorder::HasData);
  if (in_forked_child_ && !has_data) return std::nullopt;

  // An init net is the main one only until the net that it prepares is created.
  const NetRecorder& main = *nets.front();
  const bool may_displace = main.HasData() && (main.standing() > 0 || occasion >= Occasion::kEnd);
  const auto periodic = [](const NetRecorder* net) { return net->options().dump_freq > 0; };
  const NameClaim::Outcome outcome = claim_.Try(may_displace, std::ranges::any_of(nets, periodic));
  if (outcome == NameClaim::Outcome::kKept) return claim_.name();

  // Whatever we once wrote under the name has been moved by someone else.
  for (auto& [net, history] : histories_) {
    if (net->options().mul_nets || !history.place || history.place->set != claim_.name()) continue;
    history.place.reset();
    history.last_period = 0;
  }
  if (outcome == NameClaim::Outcome::kWon) {
    beside_.reset();
    return claim_.name();
  }
  if (has_data && !beside_) {
    beside_ = claim_.name().Beside();
    if (outcome == NameClaim::Outcome::kInUse) {
      LogWarning(fmt::format("another process writes {}, so until it ends this one writes {}",
                             claim_.name().Path().string(), beside_->Path().string()));
    }
  }
  return beside_;
}

void DumpWriter::Arrange(std::span<NetRecorder* const> nets, Occasion occasion) {
  const auto has_own_name = [](const NetRecorder* net) { return net->options().mul_nets; };
  if (std::ranges::all_of(nets, has_own_name)) return;
  const std::optional<DumpSetName> set = ChooseSet(nets, occasion);
  if (!set) return;
  // The main net comes last, after a former one has made way.
  for (const NetRecorder* net : nets | std::views::reverse) {
    if (has_own_name(net)) continue;
    History& history = HistoryOf(*net);
    Move(history, {*set, net == nets.front() ? "" : history.label});
  }
}

void DumpWriter::Move(History& history, const Place& place) {
  if (history.place && *history.place != place) {
    for (uint64_t period = history.saved_version ? 0 : 1; period <= history.last_period; ++period) {
      const fs::path from = history.place->set.Path({period, history.place->net});
      const fs::path to = place.set.Path({period, place.net});
      if (!fs::is_regular_file(from) || IsStream(from)) continue;
      if (!fs::is_symlink(from) && !fs::is_symlink(to)) {
        fs::rename(from, to);
        continue;
      }
      WriteFile(to, ReadFile(from, SIZE_MAX));  // A user's link stays where it is.
      if (!fs::is_symlink(from)) fs::remove(from);
    }
  }
  history.place = place;
}

fs::path DumpWriter::PathOf(const NetRecorder& net, uint64_t period) {
  const History& history = HistoryOf(net);
  fs::path path = history.place->set.Path({period, history.place->net});
  return net.options().mul_nets ? path += history.label : path;
}

void DumpWriter::Write(const NetRecorder& net, const Dump& dump, uint64_t period) {
  const ObserverOptions& options = net.options();
  if (options.statistic == Statistic::kColumnMax && net.ran_out_of_memory()) {
    throw Error(net.OutOfMemoryMessage());  // The columns on disk are better than none.
  }
  StagedFile(PathOf(net, period), FormatDump(dump, options.path, options), claim_.permissions())
      .Commit();
}

bool DumpWriter::NeedsWriting(const NetRecorder& net, Occasion occasion) {
  if (in_forked_child_ && !net.HasData()) return false;
  const History& history = HistoryOf(net);
  if (occasion == Occasion::kRefresh) {
    return !is_stream_ && net.HasData() && history.saved_version != net.version();
  }
  return occasion == Occasion::kRequest || history.final_version != net.version();
}

void DumpWriter::WriteTotal(NetRecorder& net, Occasion occasion) {
  History& history = HistoryOf(net);
  if (!history.place) return;
  const uint64_t version = net.version();
  const Dump total = net.Total();
  if (occasion != Occasion::kRefresh) net.WarnAbout(total);
  Write(net, total, 0);
  if (!history.saved_version && !history.place->net.empty()) {
    LogWarning(fmt::format("several nets name {}, so net '{}' went to {}",
                           net.options().path.string(), total.net_name, PathOf(net, 0).string()));
  }
  history.saved_version = version;
  if (occasion != Occasion::kRefresh) history.final_version = version;
}

void DumpWriter::WriteFirstTotal(NetRecorder& net) {
  if (!is_stream_ && !HistoryOf(net).saved_version) WriteTotal(net, Occasion::kRefresh);
}

void DumpWriter::WritePeriod(NetRecorder& net, NetRecorder::Period period) {
  History& history = HistoryOf(net);
  if (history.unwritten) {
    period.dump.Merge(*history.unwritten);
  } else if (period.dump.runs == 0 && net.options().every_nth_run > 1) {
    return;
  }
  history.unwritten = std::move(period.dump);
  if (!history.place) return;
  net.WarnAbout(*history.unwritten);
  Write(net, *history.unwritten, period.number);
  history.unwritten.reset();
  history.last_period = std::max(history.last_period, period.number);
}

void DumpWriter::ForgetUnwrittenPeriods() {
  for (auto& [net, history] : histories_) history.unwritten.reset();
}

}  // namespace quantscope
