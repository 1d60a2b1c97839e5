// What is kept of the data, and how it is divided.

#include <gtest/gtest.h>

#include <set>

#include "convert/passes/independence.h"
#include "convert/passes/samples.h"
#include "tests/convert/passes/toy_net.h"

namespace quantscope::convert {
namespace {

std::set<uint64_t> SampleSet(const std::vector<Batch>& batches) {
  std::set<uint64_t> hashes;
  for (const Batch& batch : batches) {
    for (int64_t row = 0; row < SampleCount(batch); ++row)
      hashes.insert(ContentHash(SliceSamples(batch, row, 1)));
  }
  return hashes;
}

TEST(KeptBatches, DependNeitherOnTheOrderNorOnAPeriodInIt) {
  std::vector<Batch> batches;
  batches.reserve(256);
  for (int index = 0; index < 256; ++index) {
    batches.push_back({{"x", ToTensor(Array::Constant(1024, index), {1024, 1})}});
  }
  KeptBatches forwards;
  KeptBatches backwards;
  for (size_t index = 0; index < batches.size(); ++index) {
    forwards.Offer(batches[index]);
    backwards.Offer(batches[batches.size() - 1 - index]);
  }
  EXPECT_EQ(SampleSet(forwards.batches()), SampleSet(backwards.batches()));
  std::array<int, 4> by_source{};
  for (const Batch& batch : forwards.batches())
    ++by_source[static_cast<int>(batch.at("x").At(0)) % 4];
  EXPECT_EQ(forwards.batches().size(), 64);
  EXPECT_GE(std::ranges::min(by_source), 8);
}

TEST(Samples, NoneIsBothFittedAndHeldOut) {
  ToyNet net({16, 8});
  net.graph.outputs = {net.FC(net.x, 4, 8)};
  const Batch rows = net.Sample();
  KeptBatches kept;
  for (int first = 0; first <= 8; ++first) kept.Offer(SliceSamples(rows, first, 8));
  const Samples samples = SamplePool(kept, *net.stored()->Load()).Select(net.Shaped(), net, 1);
  std::set<uint64_t> all = SampleSet(samples.fitting);
  all.merge(SampleSet(samples.held_out));
  EXPECT_EQ(SampleCount(samples.fitting), 12);
  EXPECT_EQ(SampleCount(samples.held_out), 4);
  EXPECT_EQ(all.size(), 16);
  EXPECT_DOUBLE_EQ(samples.all.samples, 16);
}

TEST(Samples, BatchesStayWholeIfTheNetMixesThem) {
  ToyNet net({16, 8});
  net.graph.outputs = {net.FC(net.x, 4, 8)};
  const std::vector<Batch> batches{net.Sample(), net.Sample()};
  EXPECT_TRUE(TreatsSamplesIndependently(*net.stored()->Load(), batches));

  net.graph.outputs = {net.Add({.inputs = {net.x}}, [](std::span<const Tensor> in) {
    return ToTensor(AsArray(in[0]) - 0.1F * AsArray(in[0]).mean(), in[0].dims());
  })};
  KeptBatches kept;
  for (const Batch& batch : batches) kept.Offer(batch);
  const Samples samples = SamplePool(kept, *net.stored()->Load()).Select(net.Shaped(), net, 1);
  ASSERT_EQ(samples.fitting.size(), 1);
  EXPECT_EQ(SampleCount(samples.fitting), 16);
  EXPECT_EQ(SampleCount(samples.held_out), 16);
}

TEST(ChannelExtremes, AreThoseOfTheRawValuesAlongBothAxes) {
  ToyNet random({1});
  const Tensor tensor = random.Normal({3, 5, 37});
  tensor.floats()[40] = std::nanf("");
  ChannelExtremes extremes;
  for (int64_t row = 0; row < 3; ++row) extremes.Add({"t"}, tensor.Rows(row, 1));
  for (const auto& [axis, stride] : {std::pair(1, 37), std::pair(2, 1)}) {
    std::vector<float> lows(tensor.dims()[axis], HUGE_VALF);
    std::vector<float> highs(lows.size(), -HUGE_VALF);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const size_t channel = i / stride % lows.size();
      lows[channel] = std::fmin(lows[channel], tensor.floats()[i]);
      highs[channel] = std::fmax(highs[channel], tensor.floats()[i]);
    }
    EXPECT_EQ(extremes.Find({"t"}, axis, 3)->lows, lows);
    EXPECT_EQ(extremes.Find({"t"}, axis, 3)->highs, highs);
  }
  extremes.Add({"t"}, random.Normal({1, 5, 9}));
  EXPECT_EQ(extremes.Find({"t"}, 2, 3), nullptr);
}

}  // namespace
}  // namespace quantscope::convert
