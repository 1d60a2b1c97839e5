#include "tests/convert/passes/toy_net.h"

#include "convert/evaluation.h"
#include "convert/passes/fit.h"

namespace quantscope::convert {
namespace {

class Simulation : public StoredNet, public LoadedNet {
 public:
  Simulation(const ToyNet& net, Graph graph) : net_(net), graph_(std::move(graph)) {}

  std::unique_ptr<LoadedNet> Load() const override { return std::make_unique<Simulation>(*this); }
  Files Serialize(std::string_view) const override { return {}; }
  size_t bytes() const override { return 0; }

  std::vector<Tensor> Run(const Batch& batch) override {
    Evaluation evaluation(graph_, net_, batch);
    for (Node node : graph_.nodes) {
      std::vector<Tensor> inputs = evaluation.InputsOf(node);
      if (node.int8()) inputs[0] = Rounded(inputs[0], graph_.input(node).params);
      if (node.has_levels()) {
        node.weight = RoundedWeights(node);
        node.bias = node.fitted_bias;
      }
      const std::vector<Tensor> results = Compute(net_, node, inputs);
      if (node.int8() && graph_.output(node).name == net_.faulty) AsArray(results[0]) *= 2;
      evaluation.Store(node, results);
    }
    return evaluation.Outputs();
  }

 private:
  const ToyNet& net_;
  Graph graph_;
};

// Matrix layers are three times as fast in int8, and nothing else takes any time.
class ToyTarget : public Target {
 public:
  explicit ToyTarget(const ToyNet& net) : net_(net) {}

  std::vector<NodeOptions> OptionsFor(const Graph& graph) const override {
    std::vector<NodeOptions> all;
    for (const Node& node : graph.nodes) {
      const double time = node.has_matrix() ? 0.01 * graph.output(node).size() * node.columns() : 0;
      all.push_back({.obstacle = node.has_matrix() ? "" : "no int8 form",
                     .result = Result::kFloat,
                     .float_time = time,
                     .int8_time = time / 3});
    }
    return all;
  }
  ConversionTimes TimesFor(const Value&) const override { return {}; }
  std::vector<WeightRule> WeightRulesFor(const Graph&, const Node&) const override { return {{}}; }
  std::shared_ptr<const StoredNet> Write(const Graph& graph) const override {
    return std::make_shared<Simulation>(net_, graph);
  }

 private:
  const ToyNet& net_;
};

}  // namespace

ToyNet::ToyNet(Dims input, uint64_t seed) : random_(seed) {
  graph.separator = "@";
  Input("x", std::move(input));
}

Tensor ToyNet::Normal(Dims dims, float deviation) {
  Tensor tensor(DataType::kFloat32, std::move(dims));
  std::ranges::generate(tensor.floats(),
                        [&] { return std::normal_distribution<float>(0, deviation)(random_); });
  return tensor;
}

Batch ToyNet::Sample() {
  Batch batch;
  for (const ValueId id : graph.inputs)
    batch[graph.values[id].name] = Normal(graph.values[id].dims);
  return batch;
}

ValueId ToyNet::Input(const std::string& name, Dims dims) {
  return graph.inputs.emplace_back(
      graph.Add({.name = name, .keys = {{name, 0}}, .dims = std::move(dims), .fixed_rank = true}));
}

ValueId ToyNet::Constant(const Tensor& contents) {
  const std::string name = "c" + std::to_string(graph.values.size());
  return graph.Add({.name = name, .keys = {{name, 0}}, .is_constant = true, .contents = contents});
}

ValueId ToyNet::Add(Node node, Function function) {
  const std::string name = "t" + std::to_string(functions_.size());
  node.origins = {static_cast<int>(functions_.size())};
  node.outputs = {graph.Add({.name = name, .keys = {{name, 1}}})};
  graph.operators.push_back({"Toy", "", {name}});
  functions_.push_back(std::move(function));
  return graph.nodes.emplace_back(std::move(node)).outputs[0];
}

ValueId ToyNet::FC(ValueId input, int64_t rows, int64_t columns) {
  return Add({.kind = Kind::kFC,
              .inputs = {input},
              .axis = kLastAxis,
              .weight = Normal({rows, columns}, std::sqrt(2.0F / columns)),
              .bias = Normal({rows}, 0.1F),
              .weight_source = Constant(Tensor::Zeros({0}))});
}

ValueId ToyNet::Conv(ValueId input, int64_t rows, int64_t channels, Window window) {
  const int64_t columns = channels / window.groups * window.taps();
  return Add({.kind = Kind::kConv,
              .inputs = {input},
              .window = std::move(window),
              .weight = Normal({rows, columns}, std::sqrt(2.0F / columns)),
              .bias = Normal({rows}, 0.1F),
              .weight_source = Constant(Tensor::Zeros({0}))});
}

ValueId ToyNet::Arithmetic(Kind kind, ValueId a, ValueId b) {
  return Add({.kind = kind, .inputs = {a, b}}, [kind](std::span<const Tensor> in) {
    Dims dims = in[in[0].rank() < in[1].rank() ? 1 : 0].dims();
    for (const Tensor& operand : in) {
      std::transform(operand.dims().rbegin(), operand.dims().rend(), dims.rbegin(), dims.rbegin(),
                     std::ranges::max);
    }
    Tensor result(DataType::kFloat32, dims);
    for (int64_t i = 0; i < result.size(); ++i) {
      const double left = in[0].At(BroadcastIndex(in[0].dims(), dims, i));
      const double right = in[1].At(BroadcastIndex(in[1].dims(), dims, i));
      result.floats()[i] = kind == Kind::kAdd   ? left + right
                           : kind == Kind::kSub ? left - right
                           : kind == Kind::kMul ? left * right
                                                : left / right;
    }
    return result;
  });
}

Graph ToyNet::Shaped() { return Open(Sample(), {}).graph; }

void ToyNet::Gather(const std::vector<Batch>& batches, Evidence& evidence) {
  std::map<TensorKey, Histogram> histograms;
  for (const Batch& batch : batches) {
    evidence.kept.Offer(batch);
    Evaluation(graph, *this, batch).RunAll([&](ValueId value, const Tensor& tensor) {
      histograms[graph.values[value].keys[0]].Add(tensor.floats());
      evidence.extremes.Add(graph.values[value].keys[0], tensor);
    });
  }
  for (auto& [key, histogram] : histograms)
    evidence.histograms.tensors.push_back({.key = key, .histogram = std::move(histogram)});
}

std::vector<Tensor> ToyNet::Run(const Node& node, std::span<const Tensor> inputs) const {
  return {functions_[node.origins[0]](inputs)};
}

std::shared_ptr<const StoredNet> ToyNet::stored() const {
  return std::make_shared<Simulation>(*this, graph);
}

OpenedNet ToyNet::Open(const Batch& typical, const Int8Options&) const {
  OpenedNet opened{graph, std::make_unique<ToyNet>(*this), std::make_unique<ToyTarget>(*this)};
  RecordShapes(opened.graph, *this, typical);
  return opened;
}

Window Square(int kernel, int stride, int groups) {
  return {.kernel = {kernel, kernel},
          .strides = {stride, stride},
          .dilations = {1, 1},
          .pads = std::vector(4, kernel / 2),
          .groups = groups};
}

int64_t BroadcastIndex(const Dims& dims, const Dims& larger, int64_t index) {
  int64_t position = 0;
  int64_t stride = 1;
  for (auto own = dims.rbegin(), other = larger.rbegin(); own != dims.rend();
       stride *= *own++, index /= *other++) {
    position += index % *other % *own * stride;
  }
  return position;
}

}  // namespace quantscope::convert
