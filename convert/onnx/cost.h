// Estimated run times in ONNX Runtime, in nanoseconds on one core.
#pragma once

#include "convert/target.h"

namespace quantscope::convert::onnx {

// Fills in the times of `options`, whose other fields are set. By default they are those of a
// processor without VNNI, on which int8 gains least.
void EstimateTimes(const Graph& graph, const Node& node, bool vnni, NodeOptions& options);

ConversionTimes EstimateTimes(const Value& value, bool vnni);

}  // namespace quantscope::convert::onnx
