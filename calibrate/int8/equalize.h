// Cross-layer equalisation.
//
// A tensor has one range, so a channel that fills a tenth of it loses three bits. Where a layer
// with weights writes the channel and others read it, the writer can divide it by any positive
// number if the readers multiply it back. Narrow channels are widened in this way to fill the range
// that the histograms gave the tensor, as far as the writer's single weight scale allows.
#pragma once

#include <span>

#include "calibrate/int8/graph.h"
#include "calibrate/int8/profile.h"
#include "calibrate/int8/ranges.h"

namespace quantscope::int8 {

// Rescales the weights, and `channels` to match. The net's outputs stay the same, and so does any
// tensor whose range the user set.
void Equalize(Graph& graph, std::vector<Channels>& channels, int64_t samples,
              const RangeSources& sources, std::span<const QuantParams> params);

}  // namespace quantscope::int8
