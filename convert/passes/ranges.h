// Chooses a scale and a zero point for each value that the net holds in int8.
//
// Before: a histogram for each value.
// After:  each quantized value has its `params`. Values joined by nodes that pass levels on
//         unchanged (MaxPool, Relu, Concat) form a family, with one set of parameters.
//
// A histogram shows only what the data reached, and new data goes further. So unless the user chose
// the method, one more value is imagined beyond each end, at the distance that the tail's slope
// suggests, and the range is then widened by (2 / (samples + 1))^2, since whole samples differ in
// size too. Both effects fade as the data grows.
#pragma once

#include "convert/passes/statistics.h"
#include "convert/target.h"
#include "quant/choose.h"

namespace quantscope::convert {

struct RangeMethod {
  ChooseOptions choose;
  std::optional<DataSize> room_for;  // Unset: the range is just what `choose` gives.
};

// Keeps in float each node that would force one range on values that cannot share it.
void SeparateUnlikeRanges(Graph& graph, const Statistics& statistics);

void ChooseRanges(Graph& graph, const Statistics& statistics, const Target& target,
                  const RangeMethod& method);

// Takes the method's range wherever it is wider than the present one.
void WidenRanges(Graph& graph, const Statistics& statistics, const Target& target,
                 const RangeMethod& method);

}  // namespace quantscope::convert
