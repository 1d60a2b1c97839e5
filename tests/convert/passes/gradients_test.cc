// Each gradient rule against finite differences of plain loops that compute the node.

#include "convert/passes/gradients.h"

#include <gtest/gtest.h>

#include "convert/evaluation.h"
#include "convert/passes/sensitivity.h"
#include "tests/convert/passes/toy_net.h"

namespace quantscope::convert {
namespace {

using Inputs = std::span<const Tensor>;

double Dot(const Tensor& a, const Tensor& b) {
  return (AsArray(a).cast<double>() * AsArray(b).cast<double>()).sum();
}

// Checks the net's last node on every element of every input that is no constant.
void ExpectGradientsMatch(ToyNet& net) {
  const Node& node = net.graph.nodes.back();
  const Evaluation evaluation(net.graph, net, net.Sample());
  const auto run = [&](Inputs inputs) {
    return Clamped(Compute(net, node, inputs)[0], node.clamp);
  };
  Step step{node, evaluation.InputsOf(node)};
  step.outputs = {run(step.inputs)};
  const Tensor weights = net.Normal(step.outputs[0].dims());
  step.gradients = {GradientBeforeClamp(weights, step.outputs[0], node.clamp)};
  for (const ValueId value : node.inputs)
    step.wanted.push_back(!net.graph.values[value].is_constant);
  const auto gradients = GradientsOf(step, net);
  ASSERT_TRUE(gradients);

  for (size_t index = 0; index < step.inputs.size(); ++index) {
    if (!step.wanted[index]) continue;
    const Tensor& gradient = (*gradients)[index];
    ASSERT_EQ(gradient.dims(), step.inputs[index].dims());
    Array differences(gradient.size());
    for (int64_t i = 0; i < gradient.size(); ++i) {
      constexpr float kStep = 1e-3F;
      const auto moved = [&](float by) {
        std::vector<Tensor> inputs = step.inputs;
        (inputs[index] = inputs[index].Clone()).floats()[i] += by;
        return Dot(run(inputs), weights);
      };
      differences[i] = (moved(kStep) - moved(-kStep)) / (2 * kStep);
    }
    EXPECT_LT((AsArray(gradient) - differences).matrix().norm(), 0.02 * differences.matrix().norm())
        << "input " << index;
  }
}

// A tensor of these dims, with element(i) at position i.
Tensor Tabulate(const Dims& dims, const std::function<double(int64_t)>& element) {
  Tensor tensor(DataType::kFloat32, dims);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.floats()[i] = static_cast<float>(element(i));
  return tensor;
}

TEST(Gradients, OfConvolutions) {
  const Window uneven{
      .kernel = {2, 3}, .strides = {2, 1}, .dilations = {1, 2}, .pads = {1, 0, 0, 2}, .groups = 2};
  Window same = Square(4, 2);
  same.padding = Window::Padding::kSameLower;
  const Window line{.kernel = {3}, .strides = {2}, .dilations = {1}, .pads = {1, 1}};
  for (Window window : {Square(3), Square(1), Square(3, 2, 4), uneven, same, line}) {
    for (const bool channels_last : {false, true}) {
      Dims dims = window.rank() == 1 ? Dims{2, 4, 7} : Dims{2, 4, 5, 6};
      if (channels_last) std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
      ToyNet net(dims);
      window.channels_last = channels_last;
      net.Conv(net.x, 4, 4, window);
      ExpectGradientsMatch(net);
    }
  }
}

TEST(Gradients, OfLayersWithWeightsAndClamps) {
  ToyNet net({2, 3, 4}, /*seed=*/2);  // With it, no element is within a step of a bound.
  const auto check = [&](Node node) {
    node.inputs = {net.x};
    net.Add(node);
    ExpectGradientsMatch(net);
  };
  check({.kind = Kind::kFC,
         .axis = kLastAxis,
         .weight = net.Normal({5, 4}),
         .bias = net.Normal({5})});
  check({.kind = Kind::kFC,
         .axis = 1,
         .clamp = kRelu,
         .weight = net.Normal({5, 12}),
         .bias = net.Normal({5})});
  check({.kind = Kind::kAffine, .axis = 1, .weight = net.Normal({3}), .bias = net.Normal({3})});
  check({.kind = Kind::kAffine,
         .axis = kLastAxis,
         .weight = net.Normal({4}),
         .bias = net.Normal({4})});
  check({.kind = Kind::kLayerNorm,
         .epsilon = 0.1F,
         .weight = net.Normal({4}),
         .bias = net.Normal({4})});
  check({.kind = Kind::kClamp, .clamp = {-0.5, 1}});
  check({.kind = Kind::kIdentity});
}

TEST(Gradients, OfBroadcastingArithmetic) {
  for (const Kind kind : {Kind::kAdd, Kind::kSub, Kind::kMul, Kind::kDiv}) {
    for (const Dims& other : {Dims{2, 1, 4}, Dims{3, 1}, Dims{}}) {
      ToyNet net({2, 1, 4});
      net.Arithmetic(kind, net.x, net.Input("y", other));
      ExpectGradientsMatch(net);
    }
  }
}

TEST(Gradients, OfElementwiseFunctions) {
  ToyNet net({3, 8});
  const ValueId y = net.Input("y", {8});
  net.Add({.kind = Kind::kElementwise, .inputs = {net.x, y}}, [](Inputs in) {
    return Tabulate({3, 8},
                    [&](int64_t i) { return std::tanh(in[0].At(i)) * std::exp(in[1].At(i % 8)); });
  });
  ExpectGradientsMatch(net);
  net.Add({.kind = Kind::kSum, .inputs = {net.x, net.x}},
          [](Inputs in) { return ToTensor(AsArray(in[0]) + AsArray(in[1]), {3, 8}); });
  ExpectGradientsMatch(net);
}

TEST(Gradients, OfMovesThatRepeatDropAndPad) {
  ToyNet net({2, 3, 4});
  const ValueId y = net.Input("y", {5});
  net.Add({.kind = Kind::kMove, .inputs = {net.x, y}}, [](Inputs in) {
    return Tabulate({30}, [&](int64_t i) {
      return i % 7 == 0 ? 3 : i % 3 == 0 ? in[1].At(i % 5) : in[0].At(i * i % 24);
    });
  });
  ExpectGradientsMatch(net);
  net.Add({.kind = Kind::kReshape, .inputs = {net.x}},
          [](Inputs in) { return in[0].Reshaped({6, 4}); });
  ExpectGradientsMatch(net);
  net.Add({.kind = Kind::kTranspose, .inputs = {net.x}, .axes = {1, 2, 0}}, [](Inputs in) {
    return Tabulate({3, 4, 2}, [&](int64_t i) { return in[0].At(i % 2 * 12 + i / 2); });
  });
  ExpectGradientsMatch(net);
}

TEST(Gradients, OfPools) {
  for (const int variant : {0, 1, 2}) {
    ToyNet net({1, 2, 5, 5});
    Window window = Square(3, 2);
    window.counts_padding = variant == 2;
    net.Add({.kind = variant == 0 ? Kind::kMaxPool : Kind::kAveragePool,
             .inputs = {net.x},
             .window = window},
            [&](Inputs in) {
              return Tabulate({1, 2, 3, 3}, [&](int64_t i) {
                std::vector<double> taps;
                for (int64_t row = i / 3 % 3 * 2 - 1, tap = 0; tap < 9; row += ++tap % 3 == 0) {
                  const int64_t column = i % 3 * 2 - 1 + tap % 3;
                  if (row >= 0 && row < 5 && column >= 0 && column < 5)
                    taps.push_back(in[0].At(i / 9 * 25 + row * 5 + column));
                }
                return variant == 0 ? std::ranges::max(taps)
                                    : std::reduce(taps.begin(), taps.end()) /
                                          (variant == 2 ? 9 : taps.size());
              });
            });
    ExpectGradientsMatch(net);
  }
}

TEST(Gradients, OfSoftmaxesAndReductionsOverAMiddleAxis) {
  ToyNet net({2, 3, 4});
  const auto total = [](const Tensor& x, int64_t outer, int64_t inner, auto term) {
    return term(x.At(outer * 12 + inner)) + term(x.At(outer * 12 + 4 + inner)) +
           term(x.At(outer * 12 + 8 + inner));
  };
  for (const Kind kind : {Kind::kSoftmax, Kind::kLogSoftmax}) {
    net.Add({.kind = kind, .inputs = {net.x}, .axes = {1}}, [=](Inputs in) {
      return Tabulate({2, 3, 4}, [&](int64_t i) {
        const double share = std::exp(in[0].At(i)) /
                             total(in[0], i / 12, i % 4, [](double x) { return std::exp(x); });
        return kind == Kind::kSoftmax ? share : std::log(share);
      });
    });
    ExpectGradientsMatch(net);
  }
  for (const Kind kind : {Kind::kReduceSum, Kind::kReduceMean}) {
    net.Add({.kind = kind, .inputs = {net.x}, .axes = {1}}, [=](Inputs in) {
      return Tabulate({2, 4}, [&](int64_t i) {
        return total(in[0], i / 4, i % 4, std::identity()) / (kind == Kind::kReduceMean ? 3 : 1);
      });
    });
    ExpectGradientsMatch(net);
  }
}

TEST(Gradients, OfProductsWithTransposedAndBroadcastFactors) {
  for (const std::vector<int>& transposed : {std::vector<int>{}, {0}, {1}, {0, 1}}) {
    const bool left = std::ranges::contains(transposed, 0);
    const bool right = std::ranges::contains(transposed, 1);
    ToyNet net(left ? Dims{2, 4, 3} : Dims{2, 3, 4});
    const ValueId y = net.Input("y", right ? Dims{5, 4} : Dims{4, 5});
    net.Add({.kind = Kind::kMatMul, .inputs = {net.x, y}, .axes = transposed}, [=](Inputs in) {
      return Tabulate({2, 3, 5}, [&](int64_t i) {
        double sum = 0;
        for (int64_t k = 0, row = i / 5 % 3, column = i % 5; k < 4; ++k) {
          sum += in[0].At(i / 15 * 12 + (left ? k * 3 + row : row * 4 + k)) *
                 in[1].At(right ? column * 4 + k : k * 5 + column);
        }
        return sum;
      });
    });
    ExpectGradientsMatch(net);
  }
}

// The relative noise in the output, for noise of variance 1 on the input.
double InputSensitivity(ToyNet& net, ValueId output) {
  net.graph.outputs = {output};
  const Graph graph = net.Shaped();
  Evaluation evaluation(graph, net, net.Sample());
  evaluation.RunAll([](ValueId, const Tensor&) {}, /*keep=*/true);
  const std::vector<OutputPart> parts{{}};
  const Array found = MeasureSensitivity(graph, net, evaluation, parts,
                                         std::vector(graph.values.size(), true), 1)[net.x]
                          .own;
  return found.size() == 0 ? 0 : found.sum();
}

TEST(Sensitivity, AnOperatorWithoutARuleNeverLooksHarmless) {
  const auto through = [](const Function& function) {
    ToyNet net({64, 32});
    return InputSensitivity(net, net.Add({.inputs = {net.x}}, function));
  };
  // It hides small changes, so the input's own signal-to-noise ratio is assumed.
  EXPECT_NEAR(
      through([](Inputs in) { return ToTensor(AsArray(in[0]).sign() * 0 + 1, in[0].dims()); }), 1,
      0.1);
  // It amplifies them: sin(10 x) has a power of 1/2 and a mean squared slope of 50.
  EXPECT_NEAR(
      through([](Inputs in) { return ToTensor((10 * AsArray(in[0])).sin(), in[0].dims()); }), 100,
      15);
}

TEST(Sensitivity, FloatsThatDecideAnIndexMatter) {
  ToyNet net({64, 32});
  const ValueId index = net.Add({.inputs = {net.x}}, [](Inputs in) {
    const int64_t best = std::ranges::max_element(in[0].floats()) - in[0].floats().begin();
    return Tensor::CopyOf(DataType::kInt64, {}, &best);
  });
  const ValueId picked =
      net.Add({.kind = Kind::kMove, .inputs = {net.Constant(net.Normal({2048, 8})), index}},
              [](Inputs in) { return in[0].Rows(static_cast<int64_t>(in[1].At(0)), 1); });
  EXPECT_GT(InputSensitivity(net, picked), 0.5);
}

}  // namespace
}  // namespace quantscope::convert
