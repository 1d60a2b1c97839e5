// The nets that name one dump file: sorts them into copies and strangers, and decides when each is
// written. Thread-safe.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <ranges>

#include "caffe2/proto/caffe2_pb.h"
#include "observers/dump_writer.h"
#include "observers/net_recorder.h"

namespace quantscope {

class Collector {
 public:
  // What probes and hooks hold. While any lease on a file lives, its other observers join the same
  // collector. The last one to end writes the final dump and gives up the name.
  class Lease {
   public:
    Lease() = default;
    // On the collector that has `own`'s file in use, which may be `own`. Needs the registry's
    // mutex.
    explicit Lease(const std::shared_ptr<Collector>& own);
    Lease(Lease&&) noexcept = default;
    ~Lease();

    const std::shared_ptr<Collector>& collector() const { return collector_; }

   private:
    std::shared_ptr<Collector> collector_;
  };

  using Clock = std::chrono::steady_clock;

  // With an empty path, it writes nothing.
  static std::shared_ptr<Collector> Create(std::filesystem::path path);
  explicit Collector(std::filesystem::path path);
  ~Collector();

  const std::filesystem::path& path() const { return path_; }

  // The recorder of this net and its copies; null if `options` select nothing in it.
  NetRecorder* RecorderFor(const caffe2::NetDef& net, const ObserverOptions& options);
  // The one among `family` and its like that counts these weights. Needs the registry's mutex.
  NetRecorder& RecorderForWeights(NetRecorder& family, uint64_t weights_hash);

  // The main net first: the largest that reads any blob, so neither an init net nor a subnet.
  std::vector<NetRecorder*> Recorders();

  // Writes closed periods, then each net that has new data. Tries them all, then throws the first
  // Error.
  void WriteAll(Occasion occasion);

  // These have no caller to throw to, and so log their failures.
  // Writes closed periods, and refreshes the final dump if that is due. Returns when it next is.
  Clock::time_point KeepUp() noexcept;
  // Writes those with no copy left. That is put off while any net runs, because a subnet may come
  // and go in each run of its parent. Where nets keep ending, KeepUp writes them once a second.
  void NoteNetEnded() noexcept;
  // Writes the nets that have data, and gives up the name.
  void Close() noexcept;

  void Reset();
  void RestartInChild();  // Needs the registry's mutex.

  // The latest failure that had no caller to throw to; empty if there was none.
  std::string last_error();
  // Throws Error if memory ran out since the last call.
  void CheckMemoryLasted();

 private:
  struct Net {
    Net(Dump blank, ObserverOptions options, int standing)
        : recorder(std::move(blank), std::move(options), standing) {}

    NetRecorder recorder;
    const NetRecorder* family = &recorder;
    std::optional<uint64_t> weights_hash;
    bool lack_of_memory_thrown = false;
  };
  struct Output;
  using Selection = std::function<bool(const NetRecorder&)>;

  Net& AddNet(Dump blank, const ObserverOptions& options, int standing);
  auto NetsLike(const Dump& blank) {
    const auto [first, last] = by_fingerprint_.equal_range(blank.fingerprint);
    return std::ranges::subrange(first, last) | std::views::values;
  }
  void Write(Occasion occasion, const Selection& selected);
  void WriteFinishedNets() noexcept;
  void WritePeriods(NetRecorder& net);
  void WriteOrLog(Occasion occasion, const Selection& selected) noexcept;
  void Report(const std::exception& error) noexcept;

  const std::filesystem::path path_;
  std::unique_ptr<Output> output_;
  std::atomic<int> leases_ = 0;

  // Guarded by the registry's mutex.
  std::list<Net> nets_;
  std::multimap<std::string_view, Net*> by_fingerprint_;
  std::string last_error_;
};

}  // namespace quantscope
