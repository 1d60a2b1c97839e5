// The conversion stopped after any pass, as a net that Caffe2 can run.
#pragma once

#include "convert/caffe2/backend.h"
#include "convert/caffe2/tensors.h"
#include "convert/passes/draft.h"
#include "convert/passes/fit.h"
#include "convert/passes/judge.h"
#include "convert/passes/simplify.h"
#include "tests/convert/caffe2/net_builder.h"

namespace quantscope::convert::c2 {

// Two float nets agree this well if they differ only in rounding.
inline constexpr double kFloatDecibels = 100;

struct Stages {
  Stages(const Model& original, std::vector<Batch> given, const Int8Options& options = {})
      : model(original),
        batches(std::move(given)),
        source(original),
        opened(source.Open(batches[0], options)) {
    graph = opened.graph;
  }

  Stages& Simplified() {
    Simplify(graph);
    return *this;
  }

  // Everything that can be int8 is, whatever it costs.
  Stages& Measured(const std::vector<Batch>& other_data = {}) {
    Simplified();
    Observe(model, other_data.empty() ? batches : other_data, evidence);
    size = {.samples = static_cast<double>(SampleCount(batches))};
    MarkCandidates(graph, *opened.target, std::vector<bool>(graph.operators.size()));
    const Judge judge(graph, *source.stored(), batches);
    statistics = MeasureStatistics(graph, *opened.runtime, evidence,
                                   {.fitting = batches, .all = size}, judge.parts());
    DropUnfitCandidates(graph, statistics);
    return *this;
  }

  Stages& Placed() {
    const NoiseEstimate noise = EstimateNoise(draft, *opened.target, {}, size);
    const PlacementProblem problem(graph, *opened.target, noise);
    graph = problem.Apply(problem.Balanced());
    return *this;
  }

  Stages& Equalized(const RangeMethod& method = {}) {
    ChooseGrids(draft, *opened.target, method, size);
    return *this;
  }

  Stages& Fitted() {
    Equalized();
    FitWeights(graph, *opened.runtime, batches);
    return *this;
  }

  Model Write(const Graph& any) const { return ModelOf(*opened.target->Write(any)); }
  Model Result() const { return Write(graph); }
  Graph InFloat() const {
    Graph exact = graph;
    for (Node& node : exact.nodes) {
      node.precision = Precision::kFloat;
      node.transposed = false;
    }
    return exact;
  }
  Names Types() const { return OpTypes(Result().predict_net); }
  double Sqnr() const { return c2::Sqnr(model, Result(), batches); }

  const SerialLibraries serial;
  Model model;
  std::vector<Batch> batches;
  Source source;
  OpenedNet opened;
  Evidence evidence;
  DataSize size;
  Draft draft;
  Graph& graph = draft.graph;
  Statistics& statistics = draft.statistics;
};

}  // namespace quantscope::convert::c2
