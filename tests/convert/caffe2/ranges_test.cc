#include <gmock/gmock.h>

#include "tests/convert/caffe2/stages.h"

namespace quantscope::convert::c2 {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::Not;

Names Int8Types(NetBuilder& net, const std::string& output) {
  Stages stages(net.Finish({output}), net.Samples(4));
  EXPECT_GT(stages.Measured().Fitted().Sqnr(), 27);
  return stages.Types();
}

TEST(Ranges, Relu6BecomesARange) {
  NetBuilder net({4, 8, 6, 6});
  const std::string wide = net.Op("Mul", {net.Conv("x"), net.Constant(at::full(1, 3.0))});
  EXPECT_THAT(Int8Types(net, net.Conv(net.Relu6(wide))), Not(Contains("Clip")));
}

TEST(Ranges, PoolsReluConcatAndLoneBatchNormRunInInt8) {
  NetBuilder net({4, 8, 8, 8});
  const std::string pooled = net.Relu(net.Pool("MaxPool", net.Conv("x"), 2, 2));
  const std::string joined = net.Concat({pooled, net.Relu(net.Conv(pooled))});
  const std::string y = net.Pool("AveragePool", net.Relu(net.BatchNorm(joined)), 3, 1, 1);
  EXPECT_THAT(Int8Types(net, net.Op("MaxPool", {y}, {Arg("global_pooling", 1)})),
              IsSupersetOf({"Int8MaxPool", "Int8Relu", "Int8Concat", "Int8SpatialBNRelu",
                            "Int8AveragePool"}));
}

TEST(Ranges, AConcatOfUnlikeInputsStaysFloat) {
  NetBuilder net({4, 8, 6, 6});
  const std::string mixed_signs = net.Concat({net.Relu(net.Conv("x")), net.Conv("x")});
  const std::string small = net.Op("Mul", {net.Conv("x"), net.Constant(at::full(1, 0.01))});
  EXPECT_THAT(Int8Types(net, net.Concat({small, net.Conv(mixed_signs)})),
              Contains("Concat").Times(2));
}

TEST(Ranges, AnAverageThatCountsItsPaddingStaysFloat) {
  NetBuilder net({4, 8, 6, 6});
  const std::string y = net.Op("AveragePool", {net.Conv("x")},
                               {Arg("kernel", 3), Arg("pad", 1), Arg("count_include_pad", 1)});
  EXPECT_THAT(Int8Types(net, y), Contains("AveragePool"));
}

}  // namespace
}  // namespace quantscope::convert::c2
