#include "convert/evidence.h"

#include "convert/graph/channels.h"
#include "quant/limits.h"

namespace quantscope::convert {
namespace {

// More than the passes can afford to run on any net but a tiny one.
constexpr size_t kMostBytes = size_t{64} << 20;
constexpr int64_t kMostSamples = 65536;
// However large the batches are, some must fit the weights and another must judge them.
constexpr size_t kLeastBatches = 4;

size_t BytesOf(const Batch& batch) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : batch) bytes += tensor.bytes();
  return bytes;
}

}  // namespace

void ChannelExtremes::Add(const TensorKey& key, const Tensor& tensor) {
  if (!tensor.is_float() || tensor.rank() < 2 || tensor.size() == 0) return;
  for (const bool last : {true, false}) {
    const int axis = last ? tensor.rank() - 1 : 1;
    const int64_t channels = tensor.dims()[axis];
    if ((!last && tensor.rank() == 2) || channels > static_cast<int64_t>(limits::kMaxChannels))
      continue;
    Array lows = Array::Constant(channels, HUGE_VALF);
    Array highs = -lows;
    CoverChannels(tensor, axis, lows, highs);

    const std::scoped_lock lock(mutex_);
    auto& [along, varies] = entries_[{key, last}];
    if (along.lows.empty()) along = {{lows.begin(), lows.end()}, {highs.begin(), highs.end()}};
    varies = varies || std::ssize(along.lows) != channels;
    for (int64_t channel = 0; channel < channels && !varies; ++channel) {
      along.lows[channel] = std::min(along.lows[channel], lows[channel]);
      along.highs[channel] = std::max(along.highs[channel], highs[channel]);
    }
  }
}

const ChannelExtremes::Along* ChannelExtremes::Find(const TensorKey& key, int axis,
                                                    int rank) const {
  if (axis != 1 && axis != rank - 1) return nullptr;
  const auto found = entries_.find({key, axis == rank - 1});
  return found == entries_.end() || found->second.varies ? nullptr : &found->second.along;
}

void KeptBatches::Offer(Batch batch) {
  offered_ += SampleCount(batch);
  const uint64_t hash = ContentHash(batch);
  if (hash > largest_hash_) return;
  Entry& entry = entries_[hash];
  if (entry.times++ > 0) return;
  bytes_ += BytesOf(batch);
  samples_ += SampleCount(batch);
  entry.batch = std::move(batch);
  while (entries_.size() > kLeastBatches && (bytes_ > kMostBytes || samples_ > kMostSamples)) {
    const auto dropped = entries_.extract(std::prev(entries_.end()));
    largest_hash_ = dropped.key() - 1;
    bytes_ -= BytesOf(dropped.mapped().batch);
    samples_ -= SampleCount(dropped.mapped().batch);
  }
}

std::vector<Batch> KeptBatches::batches() const {
  std::vector<Batch> batches;
  batches.reserve(entries_.size());
  for (const auto& [hash, entry] : entries_) batches.push_back(entry.batch);
  return batches;
}

int64_t KeptBatches::samples_with_repeats() const {
  int64_t samples = 0;
  for (const auto& [hash, entry] : entries_) samples += entry.times * SampleCount(entry.batch);
  return samples;
}

}  // namespace quantscope::convert
