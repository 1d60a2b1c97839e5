// Finds out whether a net treats the first axis of its inputs as independent samples.
//
// Only then may batches be split or joined. The first axis can also be time, or a length that the
// net is built for, and an operator can mix along it.
#pragma once

#include <span>

#include "convert/runtime.h"

namespace quantscope::convert {

// Runs a few different samples of `batches` together and apart, and says whether both ways work and
// give the same outputs.
bool TreatsSamplesIndependently(LoadedNet& net, std::span<const Batch> batches);

// Without two such samples nothing can be shown.
bool HasDifferentSamples(std::span<const Batch> batches);

bool Accepts(LoadedNet& net, const Batch& batch);

}  // namespace quantscope::convert
