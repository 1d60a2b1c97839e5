// The conversion stopped after any pass, as a net that Caffe2 can run.
#pragma once

#include "calibrate/int8/fit.h"
#include "calibrate/int8/import.h"
#include "calibrate/int8/init_net.h"
#include "calibrate/int8/plan.h"
#include "calibrate/parallel.h"
#include "tests/calibrate/int8/net_builder.h"

namespace quantscope::int8 {

// Two float nets agree this well if they differ only in rounding.
inline constexpr double kFloatDecibels = 100;

struct Stages {
  Stages(Model original, std::vector<Batch> samples)
      : model(std::move(original)),
        batches(std::move(samples)),
        graph(Import(model.predict_net, batches[0])) {
    initialized.RunNetOnce(model.init_net);
  }

  Stages& Normalized() {
    Normalize(graph, weights, batches[0]);
    return *this;
  }

  // Everything that can be int8 is, whatever it costs.
  Stages& Studied(const std::vector<Batch>& other_data = {}) {
    Normalized();
    dump = Observe(model, other_data.empty() ? batches : other_data);
    MarkCandidates(graph, std::vector<bool>(model.predict_net.op_size()));
    profile = Study(graph, weights, batches, dump, sources);
    return *this;
  }

  Stages& Fitted(bool vnni_only = false) {
    params = Prepare(graph, profile, sources, {}, vnni_only);
    FitWeights(graph, profile, params, batches, weights);
    return *this;
  }

  Model Result() const { return Assemble(model, graph, params); }
  Names Types() const { return OpTypes(Result().predict_net); }
  double Sqnr() const { return int8::Sqnr(model, Result(), batches); }

  const SerialLibraries serial;
  Model model;
  std::vector<Batch> batches;
  Graph graph;
  caffe2::Workspace initialized;
  caffe2::Workspace weights{&initialized};
  Dump dump;
  RangeSources sources;
  Profile profile;
  std::vector<QuantParams> params;
};

}  // namespace quantscope::int8
