#include "calibrate/drift/drift.h"

#include <charconv>
#include <map>

#include "quant/fail.h"
#include "quant/shared_loop.h"

namespace quantscope {
namespace {

constexpr double kLeastSamples = 32;  // The thresholds hold from this many on.
constexpr size_t kMostWindows = 100;

class WindowJudge {
 public:
  WindowJudge(const Baseline& baseline, size_t dumps)
      : baseline_(baseline), dumps_per_window_((dumps + kMostWindows - 1) / kMostWindows) {}

  void Add(Dump dump) {
    if (!first_) Start(dump);
    if (!first_->SameNet(dump)) {
      Fail("{} is of another net than {}, or of other tensors", dump.source, first_->source);
    }
    // A final dump repeats the runs of the periodic ones, and makes a window of its own.
    if (open_ && !open_->dump.run_set.Overlap(dump.run_set).empty()) Close();
    if (open_) {
      open_->Join(dump);
    } else {
      open_.emplace(Open{.last = dump.source, .dump = std::move(dump)});
    }
    if (open_->dumps >= dumps_per_window_ && HasEnough(open_->dump)) Close();
  }

  Drift Finish() && {
    if (open_) Close();
    Judge(*closed_);
    if (drift_.windows.empty())
      Fail("{} holds no values, so there is nothing to judge", closed_->Name());
    return std::move(drift_);
  }

 private:
  struct Open {
    std::string last;
    Dump dump;
    size_t dumps = 1;

    void Join(const Dump& more) {
      dump.Merge(more);
      last = more.source;
      ++dumps;
    }
    std::string Name() const {
      return dumps == 1 ? last : fmt::format("{} to {}", dump.source, last);
    }
  };

  bool HasEnough(const Dump& dump) const {
    return baseline_.SamplesIn(dump).value_or(kLeastSamples) > kLeastSamples - 0.5;
  }

  void Start(const Dump& dump) {
    first_ = dump;
    std::vector<Reference> references = baseline_.ReferencesFor(dump);
    drift_.tensors.resize(references.size());
    ForEachHistogram(references.size(), [&](size_t index) {
      TensorDrift& tensor = drift_.tensors[index];
      tensor.reference = std::move(references[index]);
      tensor.is_input = dump.tensors[index].is_input();
      tensor.calibrated = UseOf(tensor.reference.calibrated, tensor.reference);
    });
  }

  static RangeUse UseOf(const Histogram& histogram, const Reference& reference) {
    return {histogram, reference.params, reference.observed_in_int8};
  }

  void Close() {
    // A remainder that is too small to judge joins the window before it.
    if (closed_ && !HasEnough(open_->dump) &&
        closed_->dump.run_set.Overlap(open_->dump.run_set).empty()) {
      Open rest = *std::exchange(open_, {});
      rest.dump.source = rest.last;
      return closed_->Join(rest.dump);
    }
    if (closed_) Judge(*closed_);
    closed_ = std::exchange(open_, {});
  }

  void Judge(const Open& window) {
    const Dump& dump = window.dump;
    if (!dump.HasValues()) return;
    if (!HasEnough(dump)) {
      drift_.warnings.push_back(
          fmt::format("{} holds about {:.0f} samples; with under {}, an alarm may be chance",
                      window.Name(), baseline_.SamplesIn(dump).value_or(0), kLeastSamples));
    }
    ForEachHistogram(drift_.tensors.size(), [&](size_t index) {
      TensorDrift& tensor = drift_.tensors[index];
      tensor.uses.push_back(UseOf(dump.tensors[index].histogram, tensor.reference));
      tensor.changes.push_back(FindChange(tensor.calibrated, tensor.uses.back()));
    });
    const bool fits = std::ranges::all_of(
        drift_.tensors, [](const TensorDrift& t) { return t.changes.back() == Change::kNone; });
    drift_.windows.push_back({window.Name(), fits});
    if (fits && !drift_.fits()) return;
    drift_.reported = drift_.windows.size() - 1;
    for (size_t index = 0; index < drift_.tensors.size(); ++index) {
      drift_.tensors[index].histogram = dump.tensors[index].histogram;
    }
  }

  const Baseline& baseline_;
  const size_t dumps_per_window_;
  std::optional<Dump> first_;
  std::optional<Open> closed_;  // It waits to be judged until the next is known to be large enough.
  std::optional<Open> open_;
  Drift drift_;
};

}  // namespace

const TensorDrift* Drift::cause() const {
  const auto first = std::ranges::find_if(
      tensors, [&](const TensorDrift& t) { return t.changes[reported] != Change::kNone; });
  return first == tensors.end() ? nullptr : &*first;
}

Drift MeasureDrift(const Baseline& baseline, size_t dumps,
                   const std::function<Dump(size_t)>& dump_at) {
  if (dumps == 0) Fail("there are no dumps to judge");
  WindowJudge judge(baseline, dumps);
  // Small dumps are read many at a time, to keep the cores busy.
  constexpr size_t kTensorsAtOnce = 2048;
  size_t tensors = kTensorsAtOnce;
  for (size_t first = 0; first < dumps;) {
    std::vector<Dump> some(std::clamp<size_t>(kTensorsAtOnce / tensors, 1, dumps - first));
    ForEachHistogram(some.size(), [&](size_t i) { some[i] = dump_at(first + i); }, tensors);
    tensors = std::max<size_t>(some[0].tensors.size(), 1);
    for (Dump& dump : some) {
      if (++first; dump.source.empty()) dump.source = fmt::format("dump {}", first);
      judge.Add(std::move(dump));
    }
  }
  return std::move(judge).Finish();
}

std::vector<std::filesystem::path> InOrderOfTime(std::span<const std::filesystem::path> paths) {
  std::map<std::string, size_t> sets;
  std::multimap<std::pair<size_t, uint64_t>, std::filesystem::path> ordered;
  for (const std::filesystem::path& path : paths) {
    // In x_3.json and x_3.NET-1a2b3c4d.json, the number ends at a dot.
    std::string name = path.stem();
    uint64_t period = UINT64_MAX;
    for (size_t mark = name.size(); period == UINT64_MAX && mark > 0;) {
      if (name[--mark] != '_') continue;
      uint64_t number = 0;
      const auto [end, error] = std::from_chars(&name[mark + 1], &name[name.size()], number);
      if (error != std::errc() || (*end != '.' && *end != '\0')) continue;
      period = number;
      name.erase(mark, end - &name[mark]);
    }
    const size_t set = sets.try_emplace(path.parent_path() / name, sets.size()).first->second;
    ordered.emplace(std::pair(set, period), path);
  }
  std::vector<std::filesystem::path> result;
  result.reserve(paths.size());
  for (const auto& [place, path] : ordered) result.push_back(path);
  return result;
}

}  // namespace quantscope
