// How many samples of a file go into one run, where the user has not said.
#pragma once

#include <cstdint>

#include "calibrate/samples/sample_files.h"

namespace quantscope {

// A size that follows the samples' own, if the net is shown to treat them independently. Otherwise
// one, or else the size that the net is built for.
int64_t ChooseBatchSize(const SampleFiles& files, const Subject& subject);

}  // namespace quantscope
