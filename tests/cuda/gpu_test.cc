// Every kernel on a GPU, against the CPU's result.
#include <gtest/gtest.h>

#include <cstdio>

#include "ops/binomial/cuda.h"
#include "ops/gemm/cuda.h"
#include "quant/cuda/device_histogram.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/device.h"
#include "tests/ops/binomial_cases.h"
#include "tests/ops/gemm_cases.h"

namespace quantscope::cuda {
namespace {

class Gpu : public testing::Test {
 protected:
  std::vector<int64_t> Draw(const binomial::Problem& problem) const {
    const DeviceArray<int64_t> out(problem.count, 1);
    SampleOnDevice(problem, binomial::kTestStream, out.data(), queue_.stream);
    return out.Read();
  }

  bool IsValid(const binomial::Problem& problem) const {
    return IsValidOnDevice(problem, DeviceArray<int>(1).data(), queue_.stream);
  }

  template <typename T>
  void CheckProducts() const {
    for (int seed = 0; seed < gemm::kRandomCases; ++seed) {
      const auto x = gemm::RandomCase<T>(seed);
      const DeviceArray<T> a(x.a, seed % 2), b(x.b, seed % 3), c(x.c, seed % 5);
      const DeviceArray<T> poisoned(x.plan.count, seed % 7);
      for (const DeviceArray<T>* out : {&poisoned, &c}) {
        if (out == &c && x.c.size() != x.expected.size()) continue;
        gemm::Run<T>(x.plan, {a.data(), b.data(), c.data(), out->data(), x.alpha, x.beta},
                     gemm::CudaBackend(queue_.cublas, queue_.stream));
        ASSERT_TRUE(x.IsAnsweredBy(out->Read())) << x.name << (out == &c ? ", in place" : "");
      }
    }
  }

  Queue queue_;
};

// A read past either end would meet the NaNs of a margin.
TEST_F(Gpu, HistogramMatchesTheCpuAtOddSizesAndAlignments) {
  size_t skew = 0;
  DeviceHistogram actual;
  for (const size_t count : {0, 1, 31, 8191, 8192, 8193, 100'003, 7'000'001}) {
    ForEveryInput(count, [&](const std::string& name, const auto& elements, ElementType type) {
      const DeviceArray values(elements, ++skew % 8);
      Histogram expected;
      expected.Add(elements.data(), count, type);
      actual.Clear();
      actual.Add(values.data(), count, type, queue_.stream);
      EXPECT_TRUE(actual.Snapshot() == expected) << name << ", skew " << skew % 8;
    });
  }
}

TEST_F(Gpu, HistogramWidensOverBatchesOnAlternatingStreams) {
  constexpr size_t kCount = 1'000'003;
  const auto all = Distributions(kCount);
  std::vector<DeviceArray<uint32_t>> batches;
  Histogram expected;
  for (const char* name : kEverWider) {
    batches.emplace_back(all.at(name));
    expected.Add(all.at(name).data(), kCount, ElementType::kFloat32);
  }
  const Queue other;
  DeviceHistogram actual;
  for (size_t i = 0; i < batches.size(); ++i) {
    actual.Add(batches[i].data(), kCount, ElementType::kFloat32, (i % 2 ? other : queue_).stream);
  }
  EXPECT_TRUE(actual.Snapshot() == expected);
}

TEST_F(Gpu, HistogramCanBeWaitedForAndUsedAgain) {
  const DeviceArray values(std::vector<float>(1'000'003, 2));
  const auto histogram = DeviceHistogram::CreateIfSupported();
  ASSERT_NE(histogram, nullptr);
  for (const size_t count : {1'000'003, 5}) {
    histogram->Clear();
    ASSERT_TRUE(histogram->TryAdd(values.data(), count, ElementType::kFloat32, queue_.stream));
    histogram->Wait();
    EXPECT_EQ(cudaStreamQuery(queue_.stream), cudaSuccess);
    EXPECT_EQ(histogram->Snapshot().count(), count);
  }
}

TEST_F(Gpu, HistogramTakesMoreThan32BitsOfOneValue) {
  constexpr size_t kCount = (size_t{1} << 31) + 11;  // More than one launch takes.
  const DeviceArray<uint16_t> values(kCount);
  Check(cudaMemsetAsync(values.data(), 0x40, kCount * sizeof(uint16_t), queue_.stream));
  DeviceHistogram actual;
  for (int i = 0; i < 3; ++i) {
    actual.Add(values.data(), kCount, ElementType::kBFloat16, queue_.stream);
  }
  Histogram expected;
  expected.AddRepeated(3, 3 * kCount);  // 0x4040 is 3.
  EXPECT_TRUE(actual.Snapshot() == expected);
}

TEST_F(Gpu, Float32ProductsMatchNestedLoops) { CheckProducts<float>(); }
TEST_F(Gpu, Float64ProductsMatchNestedLoops) { CheckProducts<double>(); }

TEST_F(Gpu, BinomialMatchesTheCpuForOnePair) {
  for (const binomial::Pair pair : binomial::EdgePairs()) {
    const DeviceArray n(std::vector{pair.n});
    const DeviceArray p(std::vector{pair.p});
    const binomial::Problem problem{
        {n.data(), ElementType::kInt64}, {p.data(), ElementType::kFloat64}, 10'001};
    EXPECT_TRUE(IsValid(problem));
    EXPECT_EQ(Draw(problem), ScalarSamples(std::vector(problem.count, pair)))
        << pair.n << " " << pair.p;
  }
}

TEST_F(Gpu, BinomialMatchesTheCpuForManyPairs) {
  for (const size_t count : {0, 2, 257, 3'000'001}) {
    const auto pairs = binomial::RandomPairs(count);
    const binomial::Columns columns(pairs);
    const DeviceArray n(columns.n, 1);
    const DeviceArray p(columns.p, 3);
    binomial::Problem problem = columns.AsProblem();
    problem.n.data = n.data();
    problem.p.data = p.data();
    EXPECT_TRUE(IsValid(problem));
    EXPECT_EQ(Draw(problem), ScalarSamples(pairs)) << count;
  }
}

TEST_F(Gpu, BinomialBroadcastsAndConverts) {
  const std::vector<int32_t> ns{1, 50, 16'777'219};
  const std::vector<float> ps{0.9F, 3e-10F, 1};
  const Dims dims{101, 3, 3};
  std::vector<binomial::Pair> pairs(CountOf(dims));
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = {ns[i / 3 % 3], ps[i % 3]};
  const DeviceArray n(ns);
  const DeviceArray p(ps);
  EXPECT_EQ(Draw({{n.data(), ElementType::kInt32, Broadcast(Dims{3, 1}, dims)},
                  {p.data(), ElementType::kFloat32, Broadcast(Dims{3}, dims)},
                  CountOf(dims)}),
            ScalarSamples(pairs));
}

TEST_F(Gpu, BinomialReportsInvalidElementsAndEndsOnThem) {
  const Dims dims{500'001};
  const auto operand = [&](const DeviceArray<float>& values) {
    return binomial::Operand{values.data(), ElementType::kFloat32, Broadcast(dims, dims)};
  };
  std::vector<float> values(dims[0], 1);
  const DeviceArray good(values);
  for (const float invalid : {std::nanf(""), -1.0F, 2.5F, INFINITY}) {
    values.back() = invalid;
    const DeviceArray bad(values);
    for (const binomial::Problem& problem :
         {binomial::Problem{operand(bad), operand(good), dims[0]},
          {operand(good), operand(bad), dims[0]}}) {
      EXPECT_FALSE(IsValid(problem)) << invalid;
      EXPECT_EQ(Draw(problem).front(), 1);
    }
  }
}

}  // namespace
}  // namespace quantscope::cuda

int main(int argc, char** argv) {
  cudaDeviceProp device{};
  if (const cudaError_t status = cudaGetDeviceProperties(&device, 0); status != cudaSuccess) {
    // This much can be checked: callers must be told to count on the host.
    if (quantscope::cuda::DeviceHistogram::CreateIfSupported() != nullptr) {
      std::fprintf(stderr, "A device histogram was created without a device.\n");
      return 1;
    }
    std::fprintf(stderr, "No GPU: %s. No kernel was checked.\n", cudaGetErrorString(status));
    return 1;
  }
  std::printf("%s, compute capability %d.%d\n", device.name, device.major, device.minor);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
