// Small nets with seeded weights, and plain Caffe2 as the judge of what they compute.
#pragma once

// In C++20, Clang takes ATen only once IValue is complete.
#include <ATen/core/ivalue.h>
// Keeps the two from being sorted.
#include <ATen/ATen.h>

#include <initializer_list>
#include <string>
#include <vector>

#include "caffe2/core/workspace.h"
#include "convert/caffe2/backend.h"
#include "convert/caffe2/operators.h"
#include "quant/dump.h"

namespace quantscope::convert::c2 {

using Ints = std::vector<int>;
using Names = std::vector<std::string>;
using Arguments = std::vector<caffe2::Argument>;

template <typename T>
caffe2::Argument Arg(const std::string& name, const T& value) {
  return caffe2::MakeArgument(name, value);
}

// A float or int16 tensor's own memory.
at::Tensor View(const Tensor& tensor);
Tensor CopyOf(const at::Tensor& floats);

inline const Model& ModelOf(const StoredNet& net) {
  return dynamic_cast<const StoredModel&>(net).model();
}

struct ConvSpec {
  int channels = 16;
  int kernel = 3;
  int stride = 1;
  int groups = 1;
  int dilation = 1;
  bool bias = true;
  double spread = 1;  // The ratio between the strongest output channel and the weakest.
};

// Runs each operator as it is added, and so knows every blob's shape. Its one input is "x".
class NetBuilder {
 public:
  explicit NetBuilder(const Dims& input, uint64_t seed = 1, bool channels_last = false);

  at::Tensor Normal(const Dims& dims) { return at::randn(dims, random_); }
  std::string Constant(const at::Tensor& values);
  // Returns the first output, which gets a fresh name if none is given.
  std::string Op(const std::string& type, const Names& inputs, const Arguments& arguments = {},
                 Names outputs = {});

  std::string Conv(const std::string& x, const ConvSpec& spec = {});
  std::string FC(const std::string& x, int64_t rows, double spread = 1);
  std::string BatchNorm(const std::string& x);
  std::string Relu(const std::string& x) { return Op("Relu", {x}, {}, {x}); }
  std::string Relu6(const std::string& x) {
    return Op("Clip", {x}, {Arg("min", 0.F), Arg("max", 6.F)});
  }
  std::string Pool(const std::string& type, const std::string& x, int kernel, int stride,
                   int pad = 0);
  std::string Concat(const Names& inputs);
  std::string Fresh() { return "t" + std::to_string(names_++); }

  Dims dims(const std::string& blob) const;
  int channels(const std::string& blob) const;
  caffe2::Argument Order() const {
    return Arg<std::string>("order", channels_last_ ? "NHWC" : "NCHW");
  }

  Model Finish(const Names& outputs) const;
  std::vector<Batch> Samples(int batches);

 private:
  at::Tensor Gains(int64_t count, double spread);

  Dims input_;
  bool channels_last_;
  at::Generator random_;
  Model model_;
  caffe2::Workspace workspace_;
  int names_ = 0;
};

// Every kind of layer in random order and shape, with branches, in-place writes and two outputs.
Model RandomNet(NetBuilder& net, uint64_t seed);

// Each blob over all the batches; by default the net's outputs.
std::vector<at::Tensor> RunNet(const Model& model, const std::vector<Batch>& batches,
                               Names blobs = {});

// Of the worst of `actual`'s outputs against the same blob of `expected`, in decibels.
double Sqnr(const Model& expected, const Model& actual, const std::vector<Batch>& batches);

// Adds the histograms and channel extremes, but keeps no batch.
void Observe(const Model& model, const std::vector<Batch>& batches, Evidence& evidence);

Names OpTypes(const caffe2::NetDef& net);

}  // namespace quantscope::convert::c2
