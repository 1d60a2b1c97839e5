#include "convert/onnx/backend.h"

#include "convert/evaluation.h"
#include "convert/onnx/cost.h"
#include "convert/onnx/describe.h"
#include "convert/onnx/node_runtime.h"
#include "convert/onnx/nodes.h"
#include "convert/onnx/read_graph.h"
#include "convert/onnx/upgrade.h"
#include "convert/onnx/write_model.h"
#include "quant/fail.h"

namespace quantscope::convert::onnx {
namespace {

class StoredModel : public StoredNet {
 public:
  explicit StoredModel(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  std::unique_ptr<LoadedNet> Load() const override { return std::make_unique<Session>(*model_); }
  Files Serialize(std::string_view stem) const override {
    return onnx::Serialize(*model_, fmt::format("{}.onnx", stem));
  }

  size_t bytes() const override {
    if (model_->file_bytes > 0) return model_->file_bytes;
    size_t elements = 0;
    const size_t rest = WithWeights(*model_, [&](const Tensor& weight, TensorProto&) {
                          elements += weight.bytes();
                        }).ByteSizeLong();
    return rest + elements;
  }

 private:
  std::shared_ptr<const Model> model_;
};

std::string Obstacle(const Graph& graph, const Node& node) {
  bool supported = false;
  switch (node.kind) {
    case Kind::kSum:  // Elsewhere it is the residual stream of a transformer, whose range is vast.
    case Kind::kConcat:
      supported = node.inputs.size() >= 2 && IsChannelsFirst(graph.output(node));
      break;
    case Kind::kMaxPool:
      supported = !node.window.global && node.outputs.size() == 1;
      break;
    case Kind::kAveragePool:
      supported = AllEqual(node.window.dilations, 1) && !node.window.rounds_up;
      break;
    default:
      supported = node.has_matrix() || node.kind == Kind::kMatMul;
  }
  return supported ? "" : "no int8 form";
}

// ONNX Runtime runs int8 convolutions channels-last, and pushes the transpositions through the
// nodes that allow it until they cancel.
Sides TransposableSides(const Graph& graph, const Node& node) {
  const bool passes = node.kind == Kind::kConv || node.kind == Kind::kAffine ||
                      node.kind == Kind::kSum || node.kind == Kind::kTranspose ||
                      node.kind == Kind::kReduceMean || node.is_elementwise() || node.is_pool() ||
                      node.passes_levels() || node.keeps == Node::Keeps::kRank;
  return passes && node.kind != Kind::kReshape ? ChannelsFirstSides(graph, node) : Sides{};
}

class QdqTarget : public Target {
 public:
  QdqTarget(std::shared_ptr<const Model> model, const Int8Options& options)
      : model_(std::move(model)), vnni_only_(options.vnni_only), symmetric_(options.symmetric) {}

  std::vector<NodeOptions> OptionsFor(const Graph& graph) const override {
    std::vector<NodeOptions> all;
    for (const Node& node : graph.nodes) {
      NodeOptions& options = all.emplace_back(Obstacle(graph, node));
      if (node.kind == Kind::kFC || node.kind == Kind::kMatMul) options.result = Result::kFloat;
      options.transposable = TransposableSides(graph, node);
      options.int8_is_transposed =
          options.transposable.any() && (node.kind == Kind::kConv || node.is_pool());
      EstimateTimes(graph, node, vnni_only_, options);
    }
    return all;
  }

  ConversionTimes TimesFor(const Value& value) const override {
    return EstimateTimes(value, vnni_only_);
  }

  std::vector<WeightRule> WeightRulesFor(const Graph& graph, const Node& node) const override {
    WeightRule rule;
    // The depthwise kernel widens its operands before it multiplies them.
    if (!vnni_only_ && !node.is_depthwise())
      LimitNeighbours(ArrangedColumns(graph, node, node.kind == Kind::kConv), rule);
    return {rule};
  }

  Grid activation_grid() const override {
    return symmetric_ ? Grid{.fixed_zero_point = 128} : Grid{};
  }

  std::shared_ptr<const StoredNet> Write(const Graph& graph) const override {
    Model model = WriteModel(*model_, graph, symmetric_);
    model.file_bytes = 0;
    return std::make_shared<StoredModel>(std::make_shared<Model>(std::move(model)));
  }

 private:
  std::shared_ptr<const Model> model_;
  bool vnni_only_;
  bool symmetric_;
};

// A scale for each channel of a weight needs opset 13.
std::shared_ptr<const Model> Upgraded(const std::shared_ptr<const Model>& model,
                                      const Batch& typical) {
  if (Opset(*model) >= 13 || Opset(*model) == 0) return model;
  const NodeRuntime runtime(model);
  Graph graph = ReadGraph(*model, runtime);
  RecordShapes(graph, runtime, typical);
  const bool ranks_are_declared =
      std::ranges::all_of(graph.inputs, [&](ValueId id) { return graph.values[id].fixed_rank; });
  std::map<std::string, int> ranks;
  for (const Value& value : graph.values) {
    if (ranks_are_declared && value.is_float) ranks[value.name] = value.rank();
  }
  auto upgraded = std::make_shared<Model>(*model);
  UpgradeTo13(*upgraded, ranks);
  return upgraded;
}

}  // namespace

Source::Source(Model model) {
  SortNodes(model);
  model_ = std::make_shared<Model>(std::move(model));
}

std::shared_ptr<const StoredNet> Source::stored() const {
  return std::make_shared<StoredModel>(model_);
}

void Source::CheckConvertible() const {
  const auto is_half = [&](const std::string& name) {
    const auto found = model_->weights.find(name);
    return found != model_->weights.end() && (found->second.type() == DataType::kFloat16 ||
                                              found->second.type() == DataType::kBFloat16);
  };
  for (const NodeProto& node : model_->proto.graph().node()) {
    const std::string& type = node.op_type();
    if (type.ends_with("uantizeLinear") || type.starts_with("QLinear") ||
        type.find("Integer") != std::string::npos || type == "MatMulNBits" ||
        type.starts_with("DynamicQuantize")) {
      Fail("{} is already quantized (it has a {} node); give the float32 model", model_->source,
           type);
    }
    if ((type == "Conv" || type == "Gemm" || type == "MatMul") &&
        std::ranges::any_of(node.input(), is_half)) {
      Fail("{} computes in float16; give the float32 model", model_->source);
    }
  }
}

OpenedNet Source::Open(const Batch& typical, const Int8Options& options) const {
  CheckConvertible();
  const std::shared_ptr<const Model> model = Upgraded(model_, typical);
  auto runtime = std::make_unique<NodeRuntime>(model);
  Graph graph = ReadGraph(*model, *runtime);
  RecordShapes(graph, *runtime, typical);
  DescribeNodes(*model, graph);
  return {std::move(graph), std::move(runtime), std::make_unique<QdqTarget>(model, options)};
}

}  // namespace quantscope::convert::onnx
