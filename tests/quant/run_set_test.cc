#include "quant/run_set.h"

#include <numeric>

#include "tests/support/files.h"

namespace quantscope {
namespace {

TEST(RunSet, PeriodsAddUpToTheirWholeAndOverlapIt) {
  RunSet sum = RunSet::Observed(0xA, 20, 10);
  sum.Add(RunSet::Observed(0xA, 0, 10));
  EXPECT_EQ(sum.Overlap(RunSet::Observed(0xA, 10, 10)), "");
  EXPECT_EQ(sum.Overlap(RunSet::Observed(0xB, 0, 30)), "");
  EXPECT_EQ(sum.Overlap(RunSet::Observed(0xA, 5, 16)),
            "runs 5 to 9, 20 of observation 000000000000000a");
  sum.Add(RunSet::Observed(0xA, 10, 10));
  EXPECT_EQ(sum, RunSet::Observed(0xA, 0, 30));
  EXPECT_EQ(sum.MissingShards(), "");
}

TEST(RunSet, ShardsInAnyOrderBecomeTheWhole) {
  std::vector<int> order(4);
  std::iota(order.begin(), order.end(), 0);
  do {
    RunSet sum;
    for (const int shard : order) {
      if (shard == order.back()) {
        EXPECT_EQ(sum.MissingShards(), "shard " + std::to_string(shard) + " of 4");
      }
      sum.Add(RunSet::OfData(7, shard, 4));
    }
    EXPECT_EQ(sum, RunSet::OfData(7));
    EXPECT_EQ(sum.MissingShards(), "");
  } while (std::ranges::next_permutation(order).found);
  EXPECT_EQ(RunSet::OfData(7, 1, 1'000'000'000).MissingShards(),
            "shards 0, 2 to 999999999 of 1000000000");
}

TEST(RunSet, OneDataSetCannotBeSplitInTwoWays) {
  const RunSet shard = RunSet::OfData(7, 1, 4);
  EXPECT_EQ(shard.Overlap(shard), "shard 1 of 4 of data set 0000000000000007");
  EXPECT_THAT(shard.Overlap(RunSet::OfData(7, 1, 2)),
              testing::EndsWith("shard 1 of 4, and shard 1 of 2"));
  EXPECT_THAT(RunSet::OfData(7).Overlap(shard), testing::EndsWith("the whole, and shard 1 of 4"));
  EXPECT_EQ(shard.Overlap(RunSet::OfData(8, 1, 4)), "");
  EXPECT_ERROR(RunSet::OfData(7, 4, 4), "no shard 4 of 4");
}

}  // namespace
}  // namespace quantscope
