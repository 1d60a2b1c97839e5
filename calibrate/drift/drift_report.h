// Says what MeasureDrift found.
#pragma once

#include <string>

#include "calibrate/drift/drift.h"

namespace quantscope {

// For a terminal: a line for each tensor that has a range or has moved, and then the verdict.
std::string FormatDriftText(const Drift& drift);

// One HTML page, which also draws each tensor over time and beside its calibration.
std::string FormatDriftPage(const Drift& drift);

}  // namespace quantscope
