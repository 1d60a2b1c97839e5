#include "quant/run_set.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "quant/fail.h"

namespace quantscope {
namespace {

using Source = RunSet::Source;
using Span = RunSet::Span;
using Spans = RunSet::Spans;

Spans Intersection(const Spans& a, const Spans& b) {
  Spans common;
  for (auto i = a.begin(), j = b.begin(); i != a.end() && j != b.end();) {
    const Span both{std::max(i->begin, j->begin), std::min(i->end, j->end)};
    if (both.begin < both.end) common.push_back(both);
    ++(i->end < j->end ? i : j);
  }
  return common;
}

Spans Union(const Spans& a, const Spans& b) {
  Spans sorted;
  std::ranges::merge(a, b, std::back_inserter(sorted));
  Spans joined;
  for (const Span& span : sorted) {
    if (joined.empty() || joined.back().end < span.begin) joined.push_back(span);
    joined.back().end = std::max(joined.back().end, span.end);
  }
  return joined;
}

Spans Gaps(const Spans& spans, uint64_t total) {
  Spans gaps;
  uint64_t next = 0;
  for (const Span& span : spans) {
    if (next < span.begin) gaps.push_back({next, span.begin});
    next = span.end;
  }
  if (next < total) gaps.push_back({next, total});
  return gaps;
}

// "run 3", or "runs 0 to 9, 20".
std::string Listed(std::string_view noun, const Spans& spans) {
  std::vector<std::string> items;
  for (const auto [begin, end] : spans) {
    items.push_back(end - begin == 1 ? fmt::to_string(begin)
                                     : fmt::format("{} to {}", begin, end - 1));
  }
  const bool is_one = spans.size() == 1 && spans[0].end - spans[0].begin == 1;
  return fmt::format("{}{} {}", noun, is_one ? "" : "s", fmt::join(items, ", "));
}

std::string DescribeShards(const Spans& spans, uint64_t shards) {
  return shards == 1 ? "the whole" : fmt::format("{} of {}", Listed("shard", spans), shards);
}

}  // namespace

RunSet::RunSet(Source source, Spans spans) {
  for (size_t i = 0; i < spans.size(); ++i) {
    if (spans[i].begin >= spans[i].end || (i > 0 && spans[i - 1].end >= spans[i].begin)) {
      Fail("the spans of runs or shards are out of order");
    }
    if (source.shards != 0 && spans[i].end > source.shards) {
      Fail("there is no shard {} of {}", spans[i].end - 1, source.shards);
    }
  }
  if (!spans.empty()) Store(source, std::move(spans));
}

RunSet RunSet::Observed(uint64_t observation_id, uint64_t first_run, uint64_t runs) {
  return runs == 0 ? RunSet() : RunSet({observation_id, 0}, {{first_run, first_run + runs}});
}

RunSet RunSet::OfData(uint64_t data_hash, int shard_index, int shard_count) {
  if (shard_index < 0 || shard_index >= shard_count) {
    Fail("there is no shard {} of {}", shard_index, shard_count);
  }
  const uint64_t index = shard_index;
  return {{data_hash, static_cast<uint64_t>(shard_count)}, {{index, index + 1}}};
}

std::string RunSet::Overlap(const RunSet& other) const {
  for (const auto& [theirs, their_spans] : other.sources_) {
    for (auto entry = sources_.lower_bound({theirs.id, 0});
         entry != sources_.end() && entry->first.id == theirs.id; ++entry) {
      const auto& [ours, our_spans] = *entry;
      if (ours.shards != theirs.shards) {
        return fmt::format("data set {:016x}, split in two ways: {}, and {}", ours.id,
                           DescribeShards(our_spans, ours.shards),
                           DescribeShards(their_spans, theirs.shards));
      }
      const Spans common = Intersection(our_spans, their_spans);
      if (common.empty()) continue;
      return ours.shards == 0
                 ? fmt::format("{} of observation {:016x}", Listed("run", common), ours.id)
                 : fmt::format("{} of data set {:016x}", DescribeShards(common, ours.shards),
                               ours.id);
    }
  }
  return "";
}

void RunSet::Add(const RunSet& other) {
  for (const auto& [source, spans] : other.sources_) {
    const auto known = sources_.extract(source);
    Store(source, known ? Union(known.mapped(), spans) : spans);
  }
}

void RunSet::Store(Source source, Spans spans) {
  if (spans == Spans{{0, source.shards}}) {
    source.shards = 1;
    spans = {{0, 1}};
  }
  sources_[source] = std::move(spans);
}

std::string RunSet::MissingShards() const {
  std::vector<std::string> missing;
  for (const auto& [source, spans] : sources_) {
    if (source.shards <= 1) continue;
    missing.push_back(DescribeShards(Gaps(spans, source.shards), source.shards));
  }
  return fmt::to_string(fmt::join(missing, ", and of other data "));
}

}  // namespace quantscope
