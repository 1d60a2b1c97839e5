#include "convert/caffe2/backend.h"

#include "convert/caffe2/cost.h"
#include "convert/caffe2/engine.h"
#include "convert/caffe2/layout.h"
#include "convert/caffe2/read_graph.h"
#include "convert/caffe2/runner.h"
#include "convert/caffe2/write_model.h"

namespace quantscope::convert::c2 {
namespace {

class DnnlowpTarget : public Target {
 public:
  DnnlowpTarget(std::shared_ptr<const StoredModel> original, caffe2::NetDef net, bool vnni_only,
                Processor processor = &Rate::with_vnni)
      : original_(std::move(original)),
        net_(std::move(net)),
        vnni_only_(vnni_only),
        processor_(processor) {}

  std::vector<NodeOptions> OptionsFor(const Graph& graph) const override {
    std::vector<NodeOptions> all;
    std::vector<bool> is_image(graph.values.size());
    for (const Node& node : graph.nodes) {
      NodeOptions& options = all.emplace_back(Obstacle(graph, node));
      if (node.kind == Kind::kFC) options.result = Result::kAsReadersNeed;
      options.transposable = TransposableSides(net_, graph, node);
      // The int8 convolutions and pools are fast only channels-last, and what follows them must
      // match, since there is no int8 transposition.
      const bool spatial = node.kind == Kind::kConv || node.kind == Kind::kAffine || node.is_pool();
      options.int8_is_transposed = options.transposable.any() &&
                                   (spatial || std::ranges::any_of(node.inputs, [&](ValueId value) {
                                      return is_image[value];
                                    }));
      for (const ValueId value : node.outputs)
        is_image[value] = options.int8_is_transposed && options.transposable.outputs;
      EstimateTimes(graph, node, processor_, options);
      // The times without VNNI serve to promise that the net is no slower, so they allow for their
      // error.
      if (processor_ == &Rate::with_avx2) options.int8_time *= 1.25;
    }
    return all;
  }

  ConversionTimes TimesFor(const Value& value) const override {
    return EstimateTimes(value, processor_);
  }

  std::unique_ptr<Target> OnWeakerProcessor() const override {
    if (vnni_only_) return nullptr;
    return std::make_unique<DnnlowpTarget>(original_, net_, vnni_only_, &Rate::with_avx2);
  }

  std::vector<WeightRule> WeightRulesFor(const Graph& graph, const Node& node) const override {
    return WeightRules(graph, node, vnni_only_);
  }

  float UsableActivationScale(float scale) const override { return StableScale(scale); }

  std::shared_ptr<const StoredNet> Write(const Graph& graph) const override {
    return std::make_shared<StoredModel>(WriteModel(original_->model(), net_, graph));
  }

 private:
  std::shared_ptr<const StoredModel> original_;
  caffe2::NetDef net_;  // Set up for inference.
  bool vnni_only_;
  Processor processor_;
};

}  // namespace

std::unique_ptr<LoadedNet> StoredModel::Load() const { return std::make_unique<Runner>(model_); }

Files StoredModel::Serialize(std::string_view stem) const {
  return {{std::string(stem) + "_init_net.pb", model_.init_net.SerializeAsString()},
          {std::string(stem) + "_predict_net.pb", model_.predict_net.SerializeAsString()}};
}

size_t StoredModel::bytes() const {
  return model_.init_net.ByteSizeLong() + model_.predict_net.ByteSizeLong();
}

OpenedNet Source::Open(const Batch& typical, const Int8Options& options) const {
  caffe2::NetDef net = ForInference(model().predict_net);
  auto [graph, runtime] = ReadGraph(model().init_net, net, typical);
  return {std::move(graph), std::move(runtime),
          std::make_unique<DnnlowpTarget>(stored_, std::move(net), options.vnni_only)};
}

}  // namespace quantscope::convert::c2
