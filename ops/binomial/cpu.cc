// Lanes reject at different times, so a vector does not retry by itself. A block keeps a queue of
// its unfinished samples, and each pass makes one attempt at all of them in full vectors.
#include "ops/binomial/cpu.h"

#include <algorithm>
#include <cstring>
#include <optional>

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
  const auto words_for = [&](Word index) HWY_ATTR {
    return Philox(stream.seed, index + stream.position, attempt);
  };
  size_t i = 0;
  for (; i + kLanes <= indices.size(); i += kLanes) {
    const Words words = words_for(hn::LoadU(kWords, &indices[i]));
    hn::StoreU(words.first.v, kWords, first + i);
    hn::StoreU(words.second.v, kWords, second + i);
  }
  if (const size_t lanes = indices.size() - i; lanes != 0) {
    const Words words = words_for(hn::LoadN(kWords, &indices[i], lanes));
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

// Makes one attempt at each sample in the queue, and leaves in it those that were not accepted.
// `sampler_for(indices)` gives the sampler for one vector of them.
template <typename SamplerFor>
HWY_FLATTEN HWY_NOINLINE void TryAll(Queue& queue, SamplerFor sampler_for,
                                     const Generator& generator, int attempt, int64_t* out) {
  const size_t size = queue.size;
  if (size == 0) return;
  HWY_ALIGN uint64_t first[kBlock];
  HWY_ALIGN uint64_t second[kBlock];
  // The last vector is filled with copies of a real entry, which give copies of its sample.
  const size_t padded = hwy::RoundUpTo(size, kLanes);
  std::fill(queue.indices + size, queue.indices + padded, queue.indices[size - 1]);
  generator({queue.indices, padded}, attempt, first, second);

  // A set-up is one long chain of operations. Several in a row let the processor overlap them.
  constexpr size_t kAtOnce = 16;
  using Sampler = decltype(sampler_for(nullptr));
  std::optional<Sampler> samplers[kAtOnce];
  for (size_t start = 0; start < size; start += kAtOnce * kLanes) {
    const size_t end = std::min(size, start + kAtOnce * kLanes);
    for (size_t i = start; i < end; i += kLanes)
      samplers[i / kLanes % kAtOnce].emplace(sampler_for(queue.indices + i));
    for (size_t i = start; i < end; i += kLanes) {
      const std::unwrap_reference_t<Sampler>& sampler = *samplers[i / kLanes % kAtOnce];
      const Attempt result =
          sampler.Try({hn::Load(kWords, first + i), hn::Load(kWords, second + i)});
      // The results take the place of the random words.
      hn::Store(result.sample.v, kWords, first + i);
      hn::Store(hn::VecFromMask(kWords, result.accepted.OfWords()), kWords, second + i);
    }
  }
  if (queue.indices[size - 1] - queue.indices[0] == size - 1) {
    std::copy_n(first, size, out + queue.indices[0]);
  } else {
    for (size_t i = 0; i < size; ++i) out[queue.indices[i]] = static_cast<int64_t>(first[i]);
  }
  queue.size = 0;
  for (size_t i = 0; i < size; i += kLanes) {
    const Mask accepted{hn::RebindMask(kReals, hn::MaskFromVec(hn::Load(kWords, second + i)))};
    queue.Push(hn::Load(kWords, queue.indices + i), !accepted, size - i);
  }
}

// Each attempt goes through the samplers in turn. Few samples get as far as BTRS's full test, and
// this way they fill whole vectors.
template <typename... SamplerFor>
void Drain(Queue& queue, const Generator& generator, int64_t* out, SamplerFor... samplers_for) {
  for (int attempt = 0; attempt < kMaxAttempts && queue.size != 0; ++attempt) {
    (TryAll(queue, samplers_for, generator, attempt, out), ...);
  }
}

void SampleOnePair(const Trials& trials, int64_t begin, size_t count, const Generator& generator,
                   int64_t* out) {
  Queue queue;
  for (size_t i = 0; i < count; i += kLanes)
    hn::Store(hn::Iota(kWords, begin + i), kWords, queue.indices + i);
  queue.size = count;
  const auto always = [](const auto& sampler) HWY_ATTR {
    return [&sampler](const uint64_t*) HWY_ATTR { return std::cref(sampler); };
  };
  if (!Any(trials.NeedsBtrs())) return Drain(queue, generator, out, always(Inversion(trials)));
  Drain(queue, generator, out, always(BtrsSqueeze(trials)), always(Btrs(trials)));
}

// Draws the samples from `begin` to the end of its block.
void SampleBlock(const Problem& problem, int64_t begin, const Generator& generator, int64_t* out) {
  const size_t count = std::min<int64_t>(kBlock, problem.count - begin);
  const size_t pairs = problem.has_one_pair() ? 1 : count;
  HWY_ALIGN uint64_t n[kBlock];
  HWY_ALIGN double p[kBlock];
  const auto expand = [&]<typename T>(const Operand& operand, T* to) HWY_ATTR {
    operand.Visit([&](const auto* from) HWY_ATTR HWY_FLATTEN {
      operand.broadcast.Expand(from, begin, pairs, to, [](auto x) { return static_cast<T>(x); });
    });
    std::fill(to + pairs, to + hwy::RoundUpTo(pairs, kLanes), T{0});
    return std::memcmp(to, to + 1, (pairs - 1) * sizeof(T)) == 0;
  };
  const bool has_one_n = expand(problem.n, n);
  const bool has_one_p = expand(problem.p, p);
  if (has_one_n && has_one_p)
    return SampleOnePair(Trials(n[0], p[0]), begin, count, generator, out);

  Queue for_btrs;
  Queue for_inversion;
  for (size_t i = 0; i < count; i += kLanes) {
    const Word index = hn::Iota(kWords, begin + i);
    const Mask btrs = Trials(hn::Load(kWords, n + i), hn::Load(kReals, p + i)).NeedsBtrs();
    for_btrs.Push(index, btrs, count - i);
    for_inversion.Push(index, !btrs, count - i);
  }
  const auto trials_at = [&](const uint64_t* indices) HWY_ATTR {
    const auto offset = hn::BitCast(kIntegers, (Word(hn::Load(kWords, indices)) - begin).v);
    return Trials(hn::GatherIndex(kWords, n, offset), hn::GatherIndex(kReals, p, offset));
  };
  Drain(
      for_btrs, generator, out,
      [&](const uint64_t* at) HWY_ATTR { return BtrsSqueeze(trials_at(at)); },
      [&](const uint64_t* at) HWY_ATTR { return Btrs(trials_at(at)); });
  Drain(for_inversion, generator, out,
        [&](const uint64_t* at) HWY_ATTR { return Inversion(trials_at(at)); });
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
