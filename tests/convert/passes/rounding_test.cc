#include "convert/passes/rounding.h"

#include <gtest/gtest.h>

#include <numeric>

#include "convert/graph/convolution.h"
#include "tests/convert/passes/toy_net.h"

namespace quantscope::convert {
namespace {

class Rounding : public testing::Test {
 protected:
  static constexpr int64_t kColumns = 700;  // More than one block.
  static constexpr int64_t kRows = 130;     // More than one tile.

  Matrix Normal(int64_t rows, int64_t columns) {
    return AsMatrix(random_.Normal({rows, columns}), columns);
  }
  Matrix Draw() {
    return (Multiply(mixing_, Normal(40, 3000)) + Normal(kColumns, 3000)).array() + 5;
  }

  RoundedLayer Round(float scale, const WeightRule& rule) {
    const std::vector<WeightGrid::Row> grid(kRows, {scale, -127, 127});
    Matrix inputs = Draw();
    Matrix targets = Multiply(weight_, inputs);
    const Array bias = Array::Zero(kRows);
    return RoundWeights({inputs, targets, weight_, bias, grid, rule});
  }

  ToyNet random_{{1}};
  const Matrix mixing_ = Normal(kColumns, 40);
  const Matrix weight_ = Normal(kRows, kColumns);
};

TEST_F(Rounding, BeatsNearestOnInputsItHasNotSeen) {
  const RoundedLayer rounded = Round(0.05F, {});
  const Matrix unseen = Draw();
  const auto error = [&](const Matrix& levels, const Array& bias) {
    const Matrix change = 0.05F * levels - weight_;
    return (Multiply(change, unseen).colwise() + bias.matrix()).squaredNorm();
  };
  EXPECT_LT(error(rounded.levels.cast<float>(), rounded.bias),
            error((weight_ / 0.05F).array().round(), Array::Zero(kRows)) / 5);
}

TEST_F(Rounding, KeepsEveryPairFromSaturating) {
  std::vector<int64_t> order(kColumns);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  WeightRule rule;
  LimitNeighbours(order, rule);
  const std::vector<WeightGrid::Row> grid(kRows, {0.02F, -127, 127});
  for (const LevelMatrix& levels :
       {Round(0.02F, rule).levels, RoundToNearest(weight_, grid, rule)}) {
    int largest = 0;
    for (size_t position = 0; position < order.size(); position += 2) {
      largest = std::max<int>(
          largest,
          (levels.col(order[position]) + levels.col(order[position + 1])).cwiseAbs().maxCoeff());
    }
    EXPECT_EQ(largest, 128);
  }
}

TEST(Patches, TimesTheWeightsGiveTheConvolutionsResults) {
  for (const bool channels_last : {false, true}) {
    ToyNet net(channels_last ? Dims{2, 7, 6, 3} : Dims{2, 3, 7, 6});
    net.Conv(net.x, 5, 3,
             {.kernel = {3, 2},
              .strides = {2, 1},
              .dilations = {1, 2},
              .pads = {1, 0, 2, 1},
              .channels_last = channels_last});
    const Node& conv = net.graph.nodes[0];
    const Tensor input = net.Sample()["x"];
    std::vector<int64_t> positions(CountPatches(conv, input));
    std::iota(positions.begin(), positions.end(), 0);
    Matrix patches(conv.columns(), positions.size());
    Matrix results(conv.rows(), positions.size());
    CopyPatches(conv, input, positions, patches);
    CopyResults(ApplyMatrix(conv, input), channels_last ? 3 : 1, positions, results);
    EXPECT_TRUE(((WeightsOf(conv) * patches).colwise() + AsArray(conv.bias).matrix())
                    .isApprox(results, 1e-5F));
  }
}

}  // namespace
}  // namespace quantscope::convert
