// Lanes reject at different times, so a vector does not retry by itself. A block keeps a queue of
// its unfinished samples, and each pass makes one attempt at all of them in full vectors.
#include "ops/binomial/cpu.h"

#include <algorithm>
#include <utility>

#include "quant/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/binomial/cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::binomial::HWY_NAMESPACE {

#include "ops/binomial/lanes-inl.h"
#include "ops/binomial/rule-inl.h"

constexpr size_t kLanes = hn::MaxLanes(kWords);
constexpr size_t kBlock = 1024;

HWY_FLATTEN void FillWithPhilox(Stream stream, std::span<const uint64_t> indices, int attempt,
                                uint64_t* first, uint64_t* second) {
  for (size_t i = 0; i < indices.size(); i += kLanes) {
    const size_t lanes = std::min(kLanes, indices.size() - i);
    const Word index = hn::LoadN(kWords, &indices[i], lanes);
    const Words words = Philox(stream.seed, index + stream.position, attempt);
    hn::StoreN(words.first.v, kWords, first + i, lanes);
    hn::StoreN(words.second.v, kWords, second + i, lanes);
  }
}

// The indices of the samples that are still to be drawn.
struct Queue {
  // Appends those of `index` that are chosen, among its first `lanes` lanes.
  HWY_INLINE void Push(Word index, Mask chosen, size_t lanes) {
    const auto mask = hn::And(chosen.OfWords(), hn::FirstN(kWords, lanes));
    // A compressing store to memory is microcoded on Zen 4.
    hn::StoreU(hn::Compress(index.v, mask), kWords, indices + size);
    size += hn::CountTrue(kWords, mask);
  }

  HWY_ALIGN uint64_t indices[kBlock + kLanes];
  size_t size = 0;
};

// `sampler_for(index)` gives the sampler for a vector of indices.
template <typename SamplerFor>
HWY_FLATTEN void Drain(Queue& queue, SamplerFor sampler_for, const Generator& generator,
                       int64_t* out) {
  HWY_ALIGN uint64_t first[kBlock];
  HWY_ALIGN uint64_t second[kBlock];
  for (int attempt = 0; attempt < kMaxAttempts && queue.size != 0; ++attempt) {
    const size_t size = std::exchange(queue.size, 0);
    // The last vector is filled with copies of a real entry, which give copies of its sample.
    const size_t padded = hwy::RoundUpTo(size, kLanes);
    std::fill(queue.indices + size, queue.indices + padded, queue.indices[size - 1]);
    generator({queue.indices, padded}, attempt, first, second);

    for (size_t i = 0; i < size; i += kLanes) {
      const Word index = hn::Load(kWords, queue.indices + i);
      const Attempt result =
          sampler_for(index).Try({hn::Load(kWords, first + i), hn::Load(kWords, second + i)});
      const auto samples = hn::BitCast(kIntegers, result.sample.v);
      if (i + kLanes <= size && queue.indices[i + kLanes - 1] - queue.indices[i] == kLanes - 1) {
        hn::StoreU(samples, kIntegers, out + queue.indices[i]);
      } else {
        hn::ScatterIndex(samples, kIntegers, out, hn::BitCast(kIntegers, index.v));
      }
      queue.Push(index, !result.accepted, size - i);
    }
  }
}

template <typename Sampler>
void SampleOnePair(const Sampler& sampler, int64_t begin, size_t count, const Generator& generator,
                   int64_t* out) {
  Queue queue;
  for (; queue.size < count; queue.size += kLanes) {
    hn::Store(hn::Iota(kWords, begin + queue.size), kWords, queue.indices + queue.size);
  }
  queue.size = count;
  Drain(queue, [&](Word) HWY_ATTR -> const Sampler& { return sampler; }, generator, out);
}

// Draws the samples from `begin` to the end of its block.
void SampleBlock(const Problem& problem, int64_t begin, const Generator& generator, int64_t* out) {
  const size_t count = std::min<int64_t>(kBlock, problem.count - begin);
  if (problem.has_one_pair()) {
    const Trials trials(problem.n.At<uint64_t>(0), problem.p.At<double>(0));
    return Any(trials.NeedsBtrs()) ? SampleOnePair(Btrs(trials), begin, count, generator, out)
                                   : SampleOnePair(Inversion(trials), begin, count, generator, out);
  }

  HWY_ALIGN uint64_t n[kBlock];
  HWY_ALIGN double p[kBlock];
  const auto expand = [&]<typename T>(const Operand& operand, T* to) HWY_ATTR {
    operand.Visit([&](const auto* from) HWY_ATTR {
      operand.broadcast.Expand(from, begin, count, to, [](auto x) { return static_cast<T>(x); });
    });
    std::fill(to + count, to + hwy::RoundUpTo(count, kLanes), T{0});
  };
  expand(problem.n, n);
  expand(problem.p, p);

  Queue for_btrs;
  Queue for_inversion;
  for (size_t i = 0; i < count; i += kLanes) {
    const Word index = hn::Iota(kWords, begin + i);
    const Mask btrs = Trials(hn::Load(kWords, n + i), hn::Load(kReals, p + i)).NeedsBtrs();
    for_btrs.Push(index, btrs, count - i);
    for_inversion.Push(index, !btrs, count - i);
  }
  const auto trials_at = [&](Word index) HWY_ATTR {
    const auto offset = hn::BitCast(kIntegers, (index - begin).v);
    return Trials(hn::GatherIndex(kWords, n, offset), hn::GatherIndex(kReals, p, offset));
  };
  Drain(for_btrs, [&](Word index) HWY_ATTR { return Btrs(trials_at(index)); }, generator, out);
  Drain(
      for_inversion, [&](Word index) HWY_ATTR { return Inversion(trials_at(index)); }, generator,
      out);
}

void SampleAll(const Problem& problem, const Generator& generator, int64_t* out) {
  constexpr int64_t kWorthThreads = 16 * kBlock;
#pragma omp parallel for if (problem.count >= kWorthThreads)
  for (int64_t begin = 0; begin < problem.count; begin += kBlock) {
    SampleBlock(problem, begin, generator, out);
  }
}

}  // namespace quantscope::binomial::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::binomial {

HWY_EXPORT(FillWithPhilox);
HWY_EXPORT(SampleAll);

Generator PhiloxGenerator(Stream stream) {
  return
      [stream](auto... arguments) { HWY_DYNAMIC_DISPATCH(FillWithPhilox)(stream, arguments...); };
}

void Sample(const Problem& problem, const Generator& generator, int64_t* out) {
  HWY_DYNAMIC_DISPATCH(SampleAll)(problem, generator, out);
}

}  // namespace quantscope::binomial
#endif
