// The passes in their order, from an imported graph to one whose weights are ready to be fitted.
#pragma once

#include <span>
#include <vector>

#include "calibrate/int8/profile.h"
#include "calibrate/int8/ranges.h"

namespace quantscope::int8 {

// Simplifies the float graph. `weights` holds what the init net made, and gains the hoisted
// constants.
void Normalize(Graph& graph, caffe2::Workspace& weights, const Batch& sample);

// Marks as int8 every node that the engine can run and the user has not `excluded` (by operator).
void MarkCandidates(Graph& graph, const std::vector<bool>& excluded);

// Profiles the candidates, drops those that their data rules out, and points `sources` at a
// histogram for each value: the dump's, or else one of the samples, which the profile owns.
Profile Study(Graph& graph, const caffe2::Workspace& weights, std::span<const Batch> batches,
              const Dump& dump, RangeSources& sources);

// Narrows the candidates to those worth having in int8, and settles the layout.
void ChoosePlacement(Graph& graph, const Profile& profile, const RangeSources& sources,
                     const ChooseOptions& method, bool vnni_only);

// Chooses the ranges, which it returns, equalises the channels, and chooses the weights' grids.
std::vector<QuantParams> Prepare(Graph& graph, Profile& profile, const RangeSources& sources,
                                 const ChooseOptions& method, bool vnni_only);

}  // namespace quantscope::int8
