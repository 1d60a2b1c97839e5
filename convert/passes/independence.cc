#include "convert/passes/independence.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "convert/passes/compare.h"

namespace quantscope::convert {
namespace {

// One sample and two, so that the parts also differ in size.
constexpr size_t kProbeSamples = 3;
// So few samples can hide a weak mixing, and a needless refusal costs only time, so this is strict.
constexpr double kSameDecibels = 70;

std::vector<Batch> DifferentSamples(std::span<const Batch> batches) {
  std::vector<Batch> samples;
  std::set<uint64_t> seen;
  for (const Batch& batch : batches) {
    for (int64_t row = 0; row < SampleCount(batch) && samples.size() < kProbeSamples; ++row) {
      const Batch sample = WithFiniteValues(SliceSamples(batch, row, 1));
      if (!samples.empty() && !CanJoin(samples[0], sample)) break;
      if (seen.insert(ContentHash(sample)).second) samples.push_back(sample);
    }
  }
  return samples;
}

// Whether `whole` holds the rows of `head` and then those of `tail`.
bool IsJoined(const Tensor& whole, const Tensor& head, const Tensor& tail) {
  if (!whole.defined() || whole.is_opaque()) return true;  // Nothing can be told from it.
  if (head.rank() == 0 || !CanJoin({{"", head}}, {{"", tail}})) return false;
  const int64_t rows = head.dims()[0];
  return whole.rank() > 0 && whole.dims()[0] == rows + tail.dims()[0] &&
         AreAlike(whole.Rows(0, rows), head, kSameDecibels) &&
         AreAlike(whole.Rows(rows, tail.dims()[0]), tail, kSameDecibels);
}

}  // namespace

bool HasDifferentSamples(std::span<const Batch> batches) {
  return std::ranges::all_of(batches, HasOneRowPerSample) && DifferentSamples(batches).size() >= 2;
}

bool TreatsSamplesIndependently(LoadedNet& net, std::span<const Batch> batches) {
  if (!HasDifferentSamples(batches)) return false;
  const std::vector<Batch> samples = DifferentSamples(batches);
  try {
    const std::array parts{Join(samples), samples[0], Join(std::span(samples).subspan(1))};
    const auto outputs = RunEach(net, parts);
    return std::ranges::all_of(
        std::views::zip_transform(IsJoined, outputs[0], outputs[1], outputs[2]), std::identity());
  } catch (const InputsRejected&) {
    return false;
  }
}

bool Accepts(LoadedNet& net, const Batch& batch) {
  try {
    net.Run(batch);
    return true;
  } catch (const InputsRejected&) {
    return false;
  }
}

}  // namespace quantscope::convert
