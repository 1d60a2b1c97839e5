// Rewrites rest on what the net guarantees, and never on the shapes that the samples have.

#include <gtest/gtest.h>

#include "convert/passes/simplify.h"
#include "tests/convert/passes/toy_net.h"

namespace quantscope::convert {
namespace {

Graph Simplified(ToyNet& net, ValueId output) {
  net.graph.outputs = {output};
  Graph graph = net.Shaped();
  Simplify(graph);
  return graph;
}

Kind KindOfAdd(ToyNet& net, ValueId a, ValueId b) {
  return Simplified(net, net.Arithmetic(Kind::kAdd, a, b)).nodes.back().kind;
}

TEST(Shapes, AnAddIsASumOnlyIfNoInputCanMakeItBroadcast) {
  ToyNet net({1, 4, 8, 8});
  const auto conv = [&](ValueId input, Window window) {
    return net.Conv(input, 4, 4, std::move(window));
  };
  EXPECT_EQ(KindOfAdd(net, conv(net.x, Square(3)), net.x), Kind::kSum);
  EXPECT_EQ(KindOfAdd(net, conv(conv(net.x, Square(3, 2)), Square(5)), conv(net.x, Square(1, 2))),
            Kind::kSum);

  // These agree on an image of 8, but on one of 3 the first is a single pixel.
  Window unpadded = Square(2, 2);
  unpadded.pads.assign(4, 0);
  EXPECT_EQ(KindOfAdd(net, conv(net.x, unpadded), conv(net.x, Square(1, 2))), Kind::kAdd);
  EXPECT_EQ(KindOfAdd(net, conv(net.x, Square(1)), conv(net.Input("y", {1, 4, 8, 8}), Square(1))),
            Kind::kAdd);
}

TEST(Shapes, AConstantIsPerChannelOnlyIfTheChannelsCannotBeBroadcast) {
  ToyNet net({2, 3, 4, 4});
  const ValueId means = net.Constant(net.Normal({3, 1, 1}));
  EXPECT_EQ(Simplified(net, net.Arithmetic(Kind::kSub, net.x, means)).nodes.back().kind,
            Kind::kSub);
  const Graph folded =
      Simplified(net, net.Arithmetic(Kind::kSub, net.Conv(net.x, 3, 3, Square(1)), means));
  EXPECT_EQ(folded.nodes.size(), 1);
}

TEST(Shapes, AnFCReadsPastAReshapeOnlyIfThatKeepsTheSamples) {
  for (const auto& [shape, nodes] : {std::pair(Dims{0, -1}, 2), std::pair(Dims{-1, 32}, 3)}) {
    ToyNet net({2, 2, 4, 4});
    const ValueId flat = net.Add(
        {.kind = Kind::kReshape, .inputs = {net.Conv(net.x, 2, 2, Square(1))}, .shape = shape},
        [](std::span<const Tensor> in) { return in[0].Reshaped({2, 32}); });
    const ValueId y = net.FC(flat, 5, 32);
    net.graph.nodes.back().axis = 1;
    EXPECT_EQ(Simplified(net, y).nodes.size(), nodes);
  }
}

TEST(Shapes, LayersThatDisagreeOnTheChannelsAreKeptApart) {
  ToyNet net({2, 3, 4, 6});
  const Graph graph = Simplified(net, net.FC(net.Conv(net.x, 3, 3, Square(1)), 5, 6));
  ASSERT_EQ(graph.nodes.size(), 3);
  EXPECT_EQ(graph.input(graph.nodes[1]).channel_axis, 1);
  EXPECT_EQ(graph.output(graph.nodes[1]).channel_axis, 3);
}

}  // namespace
}  // namespace quantscope::convert
