// How many samples of a file go into one run, where the user has not said.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "calibrate/subject.h"

namespace quantscope {

// A size that follows the samples' own, if the net is shown to treat them independently. Otherwise
// one, or else the size that the net is built for.
int64_t ChooseBatchSize(const std::vector<std::filesystem::path>& paths, const Subject& subject);

}  // namespace quantscope
