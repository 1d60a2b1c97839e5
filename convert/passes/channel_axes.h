// Decides which axis of each value holds its channels.
//
// Before: only layers know where they take channels to be.
// After:  each value has one channel axis that all the layers around it agree on. Where two layers
//         disagree, as when an FC mixes the positions of a Conv's output, an identity node stands
//         between them.
#pragma once

#include "convert/graph/graph.h"

namespace quantscope::convert {

void AssignChannelAxes(Graph& graph);

// The axis of its output along which a node's own weights or window lie, or kNone.
int OwnChannelAxis(const Graph& graph, const Node& node);

}  // namespace quantscope::convert
