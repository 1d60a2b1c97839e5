// The kernels' own code, with a CPU thread in the place of each CUDA thread. This checks their
// logic, and under the sanitizers their bounds and barriers. It says nothing about a real GPU.
#include <gtest/gtest.h>

#include <atomic>
#include <barrier>
#include <cstring>
#include <deque>
#include <memory>
#include <thread>

#include "ops/binomial/strided.h"
#include "quant/cuda/count.h"
#include "quant/histogram.h"
#include "tests/cuda/cases.h"
#include "tests/ops/binomial_cases.h"

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 4;
constexpr size_t kTile = kThreads * kValuesPerThread;

struct Block {
  Block() { std::memset(&shared, 0xAB, sizeof shared); }

  BlockCounters shared;
  std::atomic<bool> votes = false;
  bool result = false;
  std::barrier<std::function<void()>> barrier{kThreads, [this] { result = votes.exchange(false); }};
};

struct Grid {
  explicit Grid(int size) : blocks(size), barrier(size * kThreads) {}

  std::deque<Block> blocks;
  std::barrier<> barrier;
};

// Atomics are relaxed, as CUDA's are, so that only barriers order anything.
struct CpuThread {
  static constexpr int kPerBlock = kThreads;

  int index() const { return id % kThreads; }
  int block() const { return id / kThreads; }
  int blocks() const { return static_cast<int>(grid->blocks.size()); }

  void SyncBlock() const { AnyInBlock(false); }
  void SyncGrid() const { grid->barrier.arrive_and_wait(); }
  bool AnyInBlock(bool vote) const {
    Block& mine = grid->blocks[block()];
    if (vote) mine.votes.store(true, std::memory_order_relaxed);
    mine.barrier.arrive_and_wait();
    return mine.result;
  }

  template <typename T, typename Change>
  static void Update(T& target, Change change) {
    const std::atomic_ref atomic(target);
    T old = atomic.load(std::memory_order_relaxed);
    while (!atomic.compare_exchange_weak(old, change(old), std::memory_order_relaxed)) continue;
  }
  static void Min(uint32_t& target, uint32_t value) {
    Update(target, [value](uint32_t old) { return std::min(old, value); });
  }
  static void Max(uint32_t& target, uint32_t value) {
    Update(target, [value](uint32_t old) { return std::max(old, value); });
  }
  template <typename T>
  static void Add(T& target, std::type_identity_t<T> value) {
    std::atomic_ref(target).fetch_add(value, std::memory_order_relaxed);
  }

  static void Load16Bytes(const void* from, uint32_t (&words)[4]) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(from) % 16, 0U);
    std::memcpy(words, from, sizeof words);
  }
  static uint32_t WidenFloat16(uint16_t bits) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<_Float16>(bits)));
  }

  Grid* grid;
  int id;
};

template <ElementType kType>
void Launch(const void* values, size_t count, int blocks, Counters& counters) {
  using Counter = BlockCounter<CpuThread, kType>;
  Grid grid(blocks);
  std::vector<std::jthread> threads(blocks * kThreads);
  for (int id = 0; id < blocks * kThreads; ++id) {
    threads[id] = std::jthread([&, id] {
      Counter({&grid, id}, grid.blocks[id / kThreads].shared, counters)
          .Count(static_cast<const typename Counter::Element*>(values), count);
    });
  }
}

// A histogram in the kernel's hands, and the CPU's beside it.
struct Twins {
  void Add(const void* values, size_t count, ElementType type, int blocks) {
    using enum ElementType;
    const auto launch = type == kFloat32   ? Launch<kFloat32>
                        : type == kFloat16 ? Launch<kFloat16>
                                           : Launch<kBFloat16>;
    launch(values, count, blocks, *counters);
    expected.Add(values, count, type);
  }
  bool Agree() const { return ToHistogram(*counters) == expected; }

  std::unique_ptr<Counters> counters = std::make_unique<Counters>();
  Histogram expected;
};

TEST(HistogramKernel, MatchesTheCpuAtOddSizesAndAlignments) {
  size_t skip = 0;
  for (const size_t count : {size_t{1}, kTile - 1, kTile, kTile + 7, 40 * kTile + 3}) {
    ForEveryInput(count, [&](const std::string& name, const auto& elements, ElementType type) {
      skip = (skip + 1) % std::min<size_t>(8, count);
      Twins twins;
      twins.Add(elements.data() + skip, count - skip, type, 3);
      EXPECT_TRUE(twins.Agree()) << name << ", skipping " << skip;
    });
  }
}

TEST(HistogramKernel, KeepsItsCountsWhileLaterBatchesWidenIt) {
  const auto all = Distributions(20 * kTile);
  Twins twins;
  int blocks = 0;
  for (const char* name : kEverWider) {
    twins.Add(all.at(name).data(), all.at(name).size(), ElementType::kFloat32, blocks++ % 3 + 1);
    EXPECT_TRUE(twins.Agree()) << name;
  }
}

TEST(HistogramKernel, CountsPast32Bits) {
  const float one = 1;
  Twins twins;
  twins.Add(&one, 1, ElementType::kFloat32, 1);
  constexpr uint64_t kMore = 0xFFFFFFFE;
  twins.counters->values += kMore;
  twins.counters->rings[0][binning::RingSlot(std::bit_cast<uint32_t>(one), 0)] += kMore;
  twins.expected.AddRepeated(one, kMore);
  const float more[] = {1, 1, 1e9};
  twins.Add(more, 2, ElementType::kFloat32, 1);
  twins.Add(more, 3, ElementType::kFloat32, 1);
  EXPECT_TRUE(twins.Agree());
}

}  // namespace
}  // namespace quantscope::cuda

namespace quantscope::binomial {
namespace {

constexpr int64_t kStride = 7;

template <typename Kernel>
std::vector<int64_t> Launch(Kernel kernel, const Problem& problem) {
  std::vector<int64_t> out(problem.count, -1);
  for (int64_t first = 0; first < kStride; ++first) {
    kernel(problem, kTestStream, Share{first, kStride}, out.data());
  }
  return out;
}

TEST(BinomialKernel, MatchesTheScalarRule) {
  for (const Pair pair : EdgePairs()) {
    const Problem problem{{&pair.n, ElementType::kInt64}, {&pair.p, ElementType::kFloat64}, 100};
    EXPECT_EQ(Launch(SampleOnePair, problem), ScalarSamples(std::vector(problem.count, pair)));
  }
  const Columns columns(RandomPairs(10'000));
  EXPECT_EQ(Launch(SampleManyPairs, columns.AsProblem()), ScalarSamples(RandomPairs(10'000)));
}

TEST(BinomialKernel, FindsAnInvalidElementInItsOwnShareOnly) {
  const Dims dims{20};
  for (const float bad : {std::nanf(""), -1.0F, 2.5F, INFINITY}) {
    std::vector<float> values(20, 1);
    values[2 * kStride + 5] = bad;
    const Operand operand{values.data(), ElementType::kFloat32, Broadcast(dims, dims)};
    for (int64_t first = 0; first < kStride; ++first) {
      EXPECT_EQ(ShareIsValid(Role::kN, operand, {first, kStride}), first != 5) << bad;
      EXPECT_EQ(ShareIsValid(Role::kP, operand, {first, kStride}), first != 5) << bad;
    }
  }
}

}  // namespace
}  // namespace quantscope::binomial
