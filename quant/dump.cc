#include "quant/dump.h"

#include <algorithm>

#include "quant/fail.h"
#include "quant/range.h"
#include "quant/shared_loop.h"
#include "quant/warnings.h"

namespace quantscope {
namespace {

// The first tensor of `other` that `dump` does not hold in the same place.
std::vector<TensorRecord>::const_iterator FirstDifference(const Dump& dump, const Dump& other) {
  const auto same = [](const TensorRecord& a, const TensorRecord& b) {
    return a.key == b.key && a.op_index == b.op_index && a.op_type == b.op_type &&
           a.output_index == b.output_index;
  };
  return std::ranges::mismatch(dump.tensors, other.tensors, same).in2;
}

std::pair<std::string, std::string> NamesOf(const Dump& dump, const Dump& other) {
  return {dump.source.empty() ? "the first" : dump.source,
          other.source.empty() ? "the second dump" : other.source};
}

void CheckMergeable(const Dump& dump, const Dump& other) {
  const auto [name, other_name] = NamesOf(dump, other);
  if (dump.fingerprint.empty() != other.fingerprint.empty() ||
      dump.ranges_only != other.ranges_only) {
    Fail("{} is another kind of dump than {}", other_name, name);
  }
  if (!dump.SameNet(other)) {
    const auto odd = FirstDifference(dump, other);
    Fail("{}: a dump of another net than {}, or of other tensors",
         odd == other.tensors.end() ? other_name : other.Locate(*odd), name);
  }
  for (size_t i = 0; i < dump.tensors.size(); ++i) {
    const TensorRecord& ours = dump.tensors[i];
    const TensorRecord& theirs = other.tensors[i];
    if (!ours.channels.empty() && !theirs.channels.empty() &&
        ours.channels.size() != theirs.channels.size()) {
      Fail("{}: {} has {} channels, but {} in {}", other_name, Describe(ours.key),
           theirs.channels.size(), ours.channels.size(), name);
    }
  }
}

}  // namespace

std::optional<Int8Form> Joined(const std::optional<Int8Form>& a, const std::optional<Int8Form>& b) {
  if (a && b && a != b) return Int8Form{.varies = true};
  return a ? a : b;
}

const TensorRecord* Dump::Find(const TensorKey& key) const {
  const auto found = std::ranges::find(tensors, key, &TensorRecord::key);
  return found == tensors.end() ? nullptr : &*found;
}

bool Dump::HasValues() const {
  return std::ranges::any_of(tensors, [](const TensorRecord& tensor) {
    const Histogram& whole = tensor.histogram;
    return whole.count() != 0 || whole.nan_count() != 0 || whole.inf_count() != 0;
  });
}

bool Dump::SameNet(const Dump& other) const {
  return fingerprint == other.fingerprint && tensors.size() == other.tensors.size() &&
         FirstDifference(*this, other) == other.tensors.end();
}

void Dump::Merge(const Dump& other) {
  CheckMergeable(*this, other);
  CheckDisjoint(*this, other);
  run_set.Add(other.run_set);
  // Copies of a net may be named apart, and the result must not depend on their order.
  net_name = std::min(net_name, other.net_name);
  runs += other.runs;
  ForEachHistogram(tensors.size(),
                   [&](size_t i) { tensors[i].Merge(other.tensors[i], ranges_only); });
}

void TensorRecord::Merge(const TensorRecord& other, bool ranges_only) {
  integral |= other.integral;
  int8 = Joined(int8, other.int8);
  histogram.Merge(other.histogram);
  if (ranges_only) histogram = KeepRange(histogram);
  channels.resize(std::max(channels.size(), other.channels.size()));
  for (size_t i = 0; i < other.channels.size(); ++i) channels[i].Merge(other.channels[i]);
}

std::vector<std::string> Dump::Warnings() const {
  std::vector<const TensorRecord*> all;
  all.reserve(tensors.size());
  for (const TensorRecord& tensor : tensors) all.push_back(&tensor);
  return WarningsAbout(all);
}

std::string Dump::MissingShards() const {
  const std::string missing = run_set.MissingShards();
  if (missing.empty()) return "";
  return fmt::format("{} is missing {}", source.empty() ? "the dump" : source, missing);
}

std::string Dump::Locate(const TensorRecord& tensor) const {
  if (source.empty()) return "dump";
  return tensor.line == 0 ? source : fmt::format("{}:{}", source, tensor.line);
}

void CheckDisjoint(const Dump& dump, const Dump& other) {
  const std::string overlap = dump.run_set.Overlap(other.run_set);
  if (overlap.empty()) return;
  const auto [name, other_name] = NamesOf(dump, other);
  Fail("{} overlaps {}: both hold {}", other_name, name, overlap);
}

std::string Describe(const TensorKey& key) {
  return key.write <= 1 ? key.blob : fmt::format("{} (write {})", key.blob, key.write);
}

}  // namespace quantscope
