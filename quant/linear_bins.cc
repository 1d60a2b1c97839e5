#include "quant/linear_bins.h"

#include <algorithm>
#include <cmath>

#include "quant/distribution.h"
#include "quant/fail.h"
#include "quant/limits.h"

namespace quantscope {
namespace {

constexpr size_t kFewestBinsToShowSpikes = 256;

double Edge(const LinearBins& bins, double index) {
  return std::lerp(bins.min, bins.max, index / static_cast<double>(bins.counts.size()));
}

Histogram Spread(const LinearBins& bins) {
  Histogram histogram;
  if (!std::isfinite(bins.min) || !std::isfinite(bins.max)) {
    for (const double end : {bins.min, bins.max}) histogram.AddRepeated(end, !std::isfinite(end));
    return histogram;
  }
  const auto occupied = [](uint64_t count) { return count != 0; };
  if (bins.min > bins.max ||
      (!bins.counts.empty() && std::ranges::none_of(bins.counts, occupied))) {
    return histogram;
  }
  histogram.AddRepeated(bins.min, 1);
  histogram.AddRepeated(bins.max, 1);
  if (bins.counts.empty()) return histogram;

  // Those two values come out of the outermost occupied bins.
  std::vector<uint64_t> counts = bins.counts;
  --*std::ranges::find_if(counts, occupied);
  const auto last = std::find_if(counts.rbegin(), counts.rend(), occupied);
  if (last != counts.rend()) {
    --*last;
  } else if (bins.min == bins.max) {
    histogram = {};
    histogram.AddRepeated(bins.min, 1);
  }

  // What towers over its neighbour at an end is the zeros of a ReLU, or saturation.
  const auto move_spike = [&](double end, uint64_t& count, uint64_t neighbour) {
    if (count / 4 <= neighbour) return;
    histogram.AddRepeated(end, count - neighbour);
    count = neighbour;
  };
  if (counts.size() >= kFewestBinsToShowSpikes) {
    move_spike(bins.min, counts.front(), counts[1]);
    move_spike(bins.max, counts.back(), counts[counts.size() - 2]);
  }

  // Each bin becomes evenly spaced points, many to a level of an 8-bit grid.
  const uint64_t most_points = std::max<uint64_t>(1, 8192 / counts.size());
  std::vector<Histogram::Repeated> spread;
  for (size_t i = 0; i < counts.size(); ++i) {
    const uint64_t points = std::min(counts[i], most_points);
    for (uint64_t point = 0; point < points; ++point) {
      const double offset = (static_cast<double>(point) + 0.5) / static_cast<double>(points);
      spread.push_back({Edge(bins, static_cast<double>(i) + offset),
                        (counts[i] / points) + (point < counts[i] % points)});
    }
  }
  histogram.AddRepeated(spread);
  return histogram;
}

}  // namespace

void CheckBinCount(int64_t nbins) {
  if (nbins < 1 || static_cast<size_t>(nbins) > limits::kMaxLinearBins) {
    Fail("nbins is {}; allowed are 1 to {}", nbins, limits::kMaxLinearBins);
  }
}

LinearBins ToLinearBins(const Histogram& histogram, size_t nbins) {
  LinearBins bins{histogram.min(), histogram.max(), std::vector<uint64_t>(nbins)};
  const uint64_t total = histogram.count();
  if (!(bins.min < bins.max)) {
    bins.counts[0] = total;
    return bins;
  }
  const Distribution distribution(histogram);
  uint64_t placed = 0;
  for (size_t i = 0; i + 1 < nbins; ++i) {
    // The min is known to lie in the first bin and the max in the last.
    const uint64_t below = distribution.CountBelow(Edge(bins, static_cast<double>(i + 1)));
    bins.counts[i] = std::min(std::max({below, placed, uint64_t{1}}), total - 1) - placed;
    placed += bins.counts[i];
  }
  bins.counts.back() = total - placed;
  return bins;
}

Histogram FromLinearBins(const LinearBins& bins) {
  Histogram histogram = Spread(bins);
  // A few bins, spread over thousands, take less memory as they were.
  const size_t bytes = bins.counts.size() * sizeof(uint64_t);
  if (sizeof(Histogram) + 2 * bytes < histogram.MemoryBytes()) {
    histogram.KeepOnlyRecipe([bins] { return Spread(bins); }, bytes);
  }
  return histogram;
}

}  // namespace quantscope
