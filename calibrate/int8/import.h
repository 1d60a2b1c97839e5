// From the user's predict net to a Graph in which every node is still kOther.
#pragma once

#include "caffe2/core/workspace.h"
#include "calibrate/batch.h"
#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// Gives each write its own name and finds the outputs. `sample` names the inputs.
Graph Import(const caffe2::NetDef& net, const Batch& sample);

// Runs in `weights` the operators that depend on no input, moves them to the init net, and
// attaches every float constant to its value.
void HoistConstants(Graph& graph, caffe2::Workspace& weights);

// Runs the graph once to learn each value's type and shape.
void ProbeShapes(Graph& graph, const caffe2::Workspace& weights, const Batch& sample);

}  // namespace quantscope::int8
