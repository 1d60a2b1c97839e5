// Using a dump that was gathered elsewhere, beside the data at hand.
#pragma once

#include <map>
#include <string>

#include "quant/dump.h"

namespace quantscope {

// Replaces each histogram of `seen` by the given one, or by their sum if the data goes beyond it.
// `keys` renames the tensors of a translated net, and is empty otherwise.
//
// Returns a sentence that names the first tensor on which the two disagree, or nothing.
std::string AdoptHistograms(const Dump& given, const std::map<std::string, TensorKey>& keys,
                            Dump& seen);

}  // namespace quantscope
