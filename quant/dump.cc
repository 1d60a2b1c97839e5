#include "quant/dump.h"

#include <algorithm>

#include "quant/fail.h"
#include "quant/range.h"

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

void CheckMergeable(const Dump& dump, const Dump& other) {
  const std::string name = dump.source.empty() ? "the first" : dump.source;
  const std::string other_name = other.source.empty() ? "the second dump" : other.source;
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

const TensorRecord* Dump::Find(const TensorKey& key) const {
  const auto found = std::ranges::find(tensors, key, &TensorRecord::key);
  return found == tensors.end() ? nullptr : &*found;
}

bool Dump::SameNet(const Dump& other) const {
  return fingerprint == other.fingerprint && tensors.size() == other.tensors.size() &&
         FirstDifference(*this, other) == other.tensors.end();
}

void Dump::Merge(const Dump& other) {
  CheckMergeable(*this, other);
  // Copies of a net may be named apart, and the result must not depend on their order.
  net_name = std::min(net_name, other.net_name);
  runs += other.runs;
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i].Merge(other.tensors[i], ranges_only);
}

void TensorRecord::Merge(const TensorRecord& other, bool ranges_only) {
  histogram.Merge(other.histogram);
  if (ranges_only) histogram = KeepRange(histogram);
  channels.resize(std::max(channels.size(), other.channels.size()));
  for (size_t i = 0; i < other.channels.size(); ++i) channels[i].Merge(other.channels[i]);
}

std::string TensorRecord::Warning() const {
  std::string fault;
  if (histogram.count() == 0) {
    fault = "is empty";
  } else if (histogram.min() == histogram.max()) {
    fault = fmt::format("has an empty range: min {0:g} and max {0:g}", histogram.min());
  }
  if (histogram.nan_count() != 0 || histogram.inf_count() != 0) {
    fault += fmt::format("{}leaves out {} NaN and {} inf values", fault.empty() ? "" : "; it ",
                         histogram.nan_count(), histogram.inf_count());
  }
  return fault.empty() ? fault : fmt::format("Histogram of {} {}", Describe(key), fault);
}

std::vector<std::string> Dump::Warnings() const {
  std::vector<std::string> warnings;
  for (const TensorRecord& tensor : tensors) {
    if (std::string line = tensor.Warning(); !line.empty()) warnings.push_back(std::move(line));
  }
  return warnings;
}

std::string Dump::Locate(const TensorRecord& tensor) const {
  if (source.empty()) return "dump";
  return tensor.line == 0 ? source : fmt::format("{}:{}", source, tensor.line);
}

std::string Describe(const TensorKey& key) {
  return key.write <= 1 ? key.blob : fmt::format("{} (write {})", key.blob, key.write);
}

}  // namespace quantscope
