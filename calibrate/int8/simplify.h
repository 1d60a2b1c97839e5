// Passes that leave a float graph computing the same outputs with fewer, better-known nodes.
#pragma once

#include "calibrate/int8/graph.h"

namespace quantscope::int8 {

// Drops Dropout, copies and the like.
void RemoveIdentities(Graph& graph);

// Gives a Kind, weights and a channel axis to the nodes that have them. Needs shapes.
void Recognize(Graph& graph);

// Lets an FC read past a reshape that does the flattening it would do anyway. Its columns can
// then follow the layout of the convolution before it.
void AbsorbFlattens(Graph& graph);

// Folds batch normalisation and other per-channel maps into the layer before.
void FoldAffines(Graph& graph);

// Makes a Relu or Clip part of the node before.
void FuseClamps(Graph& graph);

void RemoveDeadNodes(Graph& graph);

}  // namespace quantscope::int8
