// Which runs a dump holds, so that a merge can refuse to count one twice.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace quantscope {

// Text files and version 1 do not say what they hold. Their set is empty, and overlaps nothing.
class RunSet {
 public:
  // A live observation, which numbers its runs, or a data set that was split into numbered shards.
  struct Source {
    uint64_t id = 0;
    uint64_t shards = 0;  // How many there are in all; 0 for a live observation.
    auto operator<=>(const Source&) const = default;
  };
  // The numbers from `begin` up to but not including `end`.
  struct Span {
    uint64_t begin = 0;
    uint64_t end = 0;
    auto operator<=>(const Span&) const = default;
  };
  using Spans = std::vector<Span>;  // In order, and with a gap between any two.

  RunSet() = default;
  // Throws Error unless the spans are as described, and within the source's shards.
  RunSet(Source source, Spans spans);

  static RunSet Observed(uint64_t observation_id, uint64_t first_run, uint64_t runs);
  // Every shard must give the same hash, of the whole data set. The defaults mean all of it.
  static RunSet OfData(uint64_t data_hash, int shard_index = 0, int shard_count = 1);

  // Names something that both sets hold; empty if they can be added.
  std::string Overlap(const RunSet& other) const;
  // The sets must not overlap. A full set of shards becomes equal to the data set left whole.
  void Add(const RunSet& other);

  // Such as "shards 1, 5 to 7 of 8"; empty if no data set is held only in part.
  std::string MissingShards() const;

  const std::map<Source, Spans>& sources() const { return sources_; }
  bool empty() const { return sources_.empty(); }
  bool operator==(const RunSet&) const = default;

 private:
  void Store(Source source, Spans spans);

  std::map<Source, Spans> sources_;
};

}  // namespace quantscope
