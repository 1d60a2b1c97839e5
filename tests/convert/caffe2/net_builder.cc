#include "tests/convert/caffe2/net_builder.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/accumulate.h>

#include <random>

#include "convert/caffe2/tensors.h"

namespace quantscope::convert::c2 {
namespace {

void Feed(const Batch& batch, caffe2::Workspace& workspace) {
  for (const auto& [name, tensor] : batch) {
    caffe2::BlobSetTensor(workspace.CreateBlob(name), caffe2::Tensor(View(tensor).clone()));
  }
}

class RandomLayers {
 public:
  RandomLayers(NetBuilder& net, uint64_t seed) : net_(net), random_(seed) {}

  int Pick(std::initializer_list<int> options) {
    return options.begin()[random_() % options.size()];
  }

  std::string Activate(const std::string& x) {
    switch (random_() % 8) {
      case 0:
        return x;
      case 1:
        return net_.Relu6(x);
      case 2:
        return net_.Op("LeakyRelu", {x}, {Arg("alpha", 0.1F)});
      case 3:
        return net_.Op("Mul", {x, net_.Op("Sigmoid", {x})});
      default:
        return net_.Relu(x);
    }
  }

  std::string ConvBlock(const std::string& x, int channels, int stride = 1) {
    const int in = net_.channels(x);
    const int groups = Pick({1, 1, 1, 2, 4, in});
    const std::string y =
        net_.Conv(x, {.channels = channels,
                      .kernel = Pick({1, 3, 3, 3, 5}),
                      .stride = stride,
                      .groups = in % groups == 0 && channels % groups == 0 ? groups : 1,
                      .dilation = Pick({1, 1, 1, 2}),
                      .bias = Pick({0, 1}) == 1,
                      .spread = 4});
    return Activate(Pick({0, 1}) == 1 ? net_.BatchNorm(y) : y);
  }

  std::string Any(const std::string& x) {
    const int channels = net_.channels(x);
    switch (random_() % 10) {
      case 0: {
        const std::string y = ConvBlock(x, channels);
        return Activate(net_.Op("Sum", {y, x}, {}, {y}));
      }
      case 1:
        return Activate(net_.Op("Add", {ConvBlock(x, channels), ConvBlock(x, channels)}));
      case 2:
        return net_.Concat({ConvBlock(x, Pick({8, 12})), ConvBlock(x, 16)});
      case 3:
        return Activate(net_.BatchNorm(net_.Concat({x, ConvBlock(x, 8)})));
      case 4:
        return net_.Pool(Pick({0, 1}) == 1 ? "MaxPool" : "AveragePool", x, 3, Pick({1, 2}), 1);
      case 5:
        return net_.Op("Dropout", {x}, {Arg("is_test", 1)}, {x, net_.Fresh()});
      case 6: {
        const std::string mean =
            net_.Op("AveragePool", {x}, {Arg("global_pooling", 1), net_.Order()});
        return net_.Op("Mul", {x, net_.Op("Sigmoid", {net_.Conv(mean, {channels, 1})})});
      }
      case 7:
        return ConvBlock(x, channels, Pick({1, 2}));
      default:
        return ConvBlock(x, Pick({6, 16, 24, 32, 64}), Pick({1, 1, 2}));
    }
  }

 private:
  NetBuilder& net_;
  std::mt19937 random_;
};

}  // namespace

at::Tensor View(const Tensor& tensor) {
  return at::from_blob(tensor.data(), tensor.dims(), tensor.is_float() ? at::kFloat : at::kShort);
}

Tensor CopyOf(const at::Tensor& floats) {
  return Tensor::CopyOf(DataType::kFloat32, floats.sizes().vec(), floats.contiguous().data_ptr());
}

NetBuilder::NetBuilder(const Dims& input, uint64_t seed, bool channels_last)
    : input_(input), channels_last_(channels_last), random_(at::detail::createCPUGenerator(seed)) {
  Feed(Samples(1)[0], workspace_);
}

std::string NetBuilder::Constant(const at::Tensor& values) {
  const at::Tensor flat = values.to(at::kFloat).flatten().contiguous();
  auto& op = *model_.init_net.add_op() = MakeOp("GivenTensorFill", {}, Fresh());
  Set(op, "shape", values.sizes().vec());
  Set(op, "values", std::vector(flat.data_ptr<float>(), flat.data_ptr<float>() + flat.numel()));
  workspace_.RunOperatorOnce(op);
  return op.output(0);
}

std::string NetBuilder::Op(const std::string& type, const Names& inputs, const Arguments& arguments,
                           Names outputs) {
  if (outputs.empty()) outputs = {Fresh()};
  workspace_.RunOperatorOnce(*model_.predict_net.add_op() =
                                 caffe2::CreateOperatorDef(type, "", inputs, outputs, arguments));
  return outputs[0];
}

at::Tensor NetBuilder::Gains(int64_t count, double spread) {
  const at::Tensor gains = at::pow(spread, at::rand(count, random_));
  return gains / gains.square().mean().sqrt();
}

std::string NetBuilder::Conv(const std::string& x, const ConvSpec& spec) {
  const size_t rank = dims(x).size() - 2;
  Dims shape{spec.channels, channels(x) / spec.groups};
  shape.resize(2 + rank, spec.kernel);
  const at::Tensor gains = Gains(spec.channels, spec.spread);
  at::Tensor weight = Normal(shape).flatten(1);
  weight = (weight * gains.unsqueeze(1) * std::sqrt(2.0 / weight.size(1))).view(shape);
  Names inputs{x, Constant(channels_last_ ? weight.movedim(1, -1) : weight)};
  if (spec.bias) inputs.push_back(Constant(0.2 * gains * Normal({spec.channels})));
  return Op("Conv", inputs,
            {Arg("kernels", Ints(rank, spec.kernel)), Arg("strides", Ints(rank, spec.stride)),
             Arg("dilations", Ints(rank, spec.dilation)), Arg("group", spec.groups),
             Arg("pads", Ints(2 * rank, spec.kernel / 2 * spec.dilation)), Order()});
}

std::string NetBuilder::FC(const std::string& x, int64_t rows, double spread) {
  const int64_t columns = c10::multiply_integers(dims(x)) / dims(x)[0];
  const at::Tensor gains = Gains(rows, spread);
  const std::string weight =
      Constant(Normal({rows, columns}) * gains.unsqueeze(1) * std::sqrt(2.0 / columns));
  return Op("FC", {x, weight, Constant(0.2 * gains * Normal({rows}))});
}

std::string NetBuilder::BatchNorm(const std::string& x) {
  const int count = channels(x);
  return Op("SpatialBN",
            {x, Constant(Gains(count, 3) * Normal({count}).sign()), Constant(0.3 * Normal({count})),
             Constant(0.3 * Normal({count})), Constant(Gains(count, 3))},
            {Arg("is_test", 1), Arg("epsilon", 0.01F), Order()});
}

std::string NetBuilder::Pool(const std::string& type, const std::string& x, int kernel, int stride,
                             int pad) {
  return Op(type, {x}, {Arg("kernel", kernel), Arg("stride", stride), Arg("pad", pad), Order()});
}

std::string NetBuilder::Concat(const Names& inputs) {
  return Op("Concat", inputs, {Order()}, {Fresh(), Fresh()});
}

Dims NetBuilder::dims(const std::string& blob) const {
  return ViewOf(workspace_.GetBlob(blob)).dims();
}

int NetBuilder::channels(const std::string& blob) const {
  return static_cast<int>(channels_last_ ? dims(blob).back() : dims(blob)[1]);
}

Model NetBuilder::Finish(const Names& outputs) const {
  Model model = model_;
  for (const std::string& output : outputs) model.predict_net.add_external_output(output);
  return model;
}

std::vector<Batch> NetBuilder::Samples(int batches) {
  std::vector<Batch> samples(batches);
  for (Batch& batch : samples) batch["x"] = CopyOf(Normal(input_));
  return samples;
}

Model RandomNet(NetBuilder& net, uint64_t seed) {
  RandomLayers layers(net, seed);
  std::string x = layers.ConvBlock("x", layers.Pick({16, 32}));
  for (int count = layers.Pick({1, 2, 3}); count > 0; --count) x = layers.Any(x);
  const std::string side = net.Op("Copy", {net.Conv(x, {.channels = 5, .kernel = 1})});
  for (int count = layers.Pick({1, 2, 3}); count > 0; --count) x = layers.Any(x);
  if (layers.Pick({0, 1}) == 1) x = net.Op("Flatten", {x});
  return net.Finish({net.FC(layers.Activate(net.FC(x, 32, layers.Pick({1, 30}))), 10), side});
}

std::vector<at::Tensor> RunNet(const Model& model, const std::vector<Batch>& batches, Names blobs) {
  if (blobs.empty())
    blobs.assign(model.predict_net.external_output().begin(),
                 model.predict_net.external_output().end());
  caffe2::Workspace workspace;
  CAFFE_ENFORCE(workspace.RunNetOnce(model.init_net));
  std::vector<std::vector<at::Tensor>> parts(blobs.size());
  for (const Batch& batch : batches) {
    Feed(batch, workspace);
    CAFFE_ENFORCE(workspace.RunNetOnce(model.predict_net));
    for (size_t i = 0; i < blobs.size(); ++i)
      parts[i].push_back(at::Tensor(workspace.GetBlob(blobs[i])->Get<caffe2::Tensor>().Clone()));
  }
  std::vector<at::Tensor> results;
  results.reserve(parts.size());
  for (const auto& part : parts) results.push_back(at::cat(part));
  return results;
}

double Sqnr(const Model& expected, const Model& actual, const std::vector<Batch>& batches) {
  const Names blobs(actual.predict_net.external_output().begin(),
                    actual.predict_net.external_output().end());
  const std::vector<at::Tensor> wanted = RunNet(expected, batches, blobs);
  const std::vector<at::Tensor> got = RunNet(actual, batches, blobs);
  double worst = 200;
  for (size_t i = 0; i < blobs.size(); ++i) {
    CAFFE_ENFORCE(wanted[i].sizes() == got[i].sizes(), blobs[i], " changed its shape");
    const auto decibels =
        20 * (wanted[i].norm() / (wanted[i] - got[i]).norm()).log10().item<double>();
    if (!(decibels >= worst)) worst = decibels;
  }
  return worst;
}

void Observe(const Model& model, const std::vector<Batch>& batches, Evidence& evidence) {
  caffe2::Workspace workspace;
  workspace.RunNetOnce(model.init_net);
  const caffe2::NetDef net = ForInference(model.predict_net);
  std::map<TensorKey, Histogram> histograms;
  const auto add = [&](const TensorKey& key) {
    const Tensor tensor = ViewOf(workspace.GetBlob(key.blob));
    if (tensor.is_float()) histograms[key].Add(tensor.floats());
    evidence.extremes.Add(key, tensor);
  };
  for (const Batch& batch : batches) {
    Feed(batch, workspace);
    for (const auto& [name, tensor] : batch) add({name, 0});
    std::map<std::string, int> writes;
    for (const auto& op : net.op()) {
      workspace.RunOperatorOnce(op);
      for (const auto& blob : op.output()) add({blob, ++writes[blob]});
    }
  }
  for (auto& [key, histogram] : histograms)
    evidence.histograms.tensors.push_back({.key = key, .histogram = std::move(histogram)});
}

Names OpTypes(const caffe2::NetDef& net) {
  Names types;
  for (const auto& op : net.op()) types.push_back(op.type());
  return types;
}

}  // namespace quantscope::convert::c2
