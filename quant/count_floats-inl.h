// Counts float32 values. Included once per SIMD target.
//
// Incrementing a counter takes a cycle and cannot be vectorised, so all else is arranged to hide
// behind it. Vectors turn a block of values into a list of slots, leaving out zeros and other
// often repeated values, while the increments of the block before are still in flight.

#if defined(QUANTSCOPE_COUNT_FLOATS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_COUNT_FLOATS_INL_H_
#undef QUANTSCOPE_COUNT_FLOATS_INL_H_
#else
#define QUANTSCOPE_COUNT_FLOATS_INL_H_
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "quant/count_kernel.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using binning::Extent;
using binning::kInfinity;
using binning::kSignBit;

inline constexpr size_t kMaxLanes = 16;
inline constexpr size_t kBlock = 256;  // Values between checks that the bins have room.
inline constexpr size_t kGroup = 32;   // Values between steps of increments.
inline constexpr size_t kProbe = 128;  // Values that are sampled to choose how to count.
inline constexpr size_t kBurst = 8;
inline constexpr size_t kPrefetchAhead = 1024;

using Words = hn::CappedTag<uint32_t, kMaxLanes>;
using SignedWords = hn::RebindToSigned<Words>;
using Floats = hn::RebindToFloat<Words>;
using Vec = hn::Vec<Words>;
using SignedVec = hn::Vec<SignedWords>;

HWY_INLINE Vec LoadBits(const float* values) {
  return hn::BitCast(Words(), hn::LoadU(Floats(), values));
}
HWY_INLINE SignedVec Signed(Vec bits) { return hn::BitCast(SignedWords(), bits); }

// Both signs' extents, as four running extremes of the raw bits in each lane. Subtracting one
// first sends both zeros to the far end of each order, where the minima ignore them.
class Extremes {
 public:
  explicit Extremes(Extent positive = {}, Extent negative = {})
      : positive_low_(hn::Set(Words(), positive.low - 1)),
        positive_high_(Signed(hn::Set(Words(), positive.high))),
        negative_low_(Signed(hn::Set(Words(), (kSignBit | negative.low) - 1))),
        negative_high_(hn::Set(Words(), kSignBit | negative.high)) {}

  HWY_INLINE void Include(Vec bits) { Include(bits, hn::Sub(bits, hn::Set(Words(), 1))); }

  HWY_INLINE void Include(Vec bits, Vec for_minima) {
    positive_low_ = hn::Min(positive_low_, for_minima);
    positive_high_ = hn::Max(positive_high_, Signed(bits));
    negative_low_ = hn::Min(negative_low_, Signed(for_minima));
    negative_high_ = hn::Max(negative_high_, bits);
  }

  // With its minima moved up by one, it takes the bits as they are, and a zero lies outside it.
  HWY_INLINE Extremes WithMinimaMovedBy(int32_t step) const {
    Extremes moved = *this;
    moved.positive_low_ = hn::Add(positive_low_, hn::Set(Words(), static_cast<uint32_t>(step)));
    moved.negative_low_ = hn::Add(negative_low_, hn::Set(SignedWords(), step));
    return moved;
  }

  HWY_INLINE bool Within(const Extremes& bounds) const {
    const auto outside = hn::Or(hn::Lt(positive_low_, bounds.positive_low_),
                                hn::Gt(negative_high_, bounds.negative_high_));
    const auto outside_signed = hn::Or(hn::Lt(negative_low_, bounds.negative_low_),
                                       hn::Gt(positive_high_, bounds.positive_high_));
    return hn::AllFalse(Words(), hn::Or(outside, hn::RebindMask(Words(), outside_signed)));
  }

  Extent extent(Sign sign) const {
    const auto magnitude = [](auto bits) { return static_cast<uint32_t>(bits) & ~kSignBit; };
    const Words d;
    const SignedWords di;
    if (sign == kPositive) {
      return {magnitude(hn::GetLane(hn::MinOfLanes(d, positive_low_))) + 1,
              magnitude(hn::GetLane(hn::MaxOfLanes(di, positive_high_)))};
    }
    return {magnitude(hn::GetLane(hn::MinOfLanes(di, negative_low_))) + 1,
            magnitude(hn::GetLane(hn::MaxOfLanes(d, negative_high_)))};
  }

 private:
  Vec positive_low_;
  SignedVec positive_high_;
  SignedVec negative_low_;
  Vec negative_high_;
};

// Up to two values that repeat often enough to stall the increments; zero marks an unused place.
using HotValues = std::array<uint32_t, 2>;

// Slots that wait for their increment.
class SlotQueue {
 public:
  size_t size() const { return tail_ - head_; }

  // Where the next block's slots go. Moves those that wait.
  uint16_t* Reserve() {
    if (HWY_UNLIKELY(tail_ > kCapacity - kBlock - kMaxLanes)) {
      std::memmove(slots_, slots_ + head_, size() * sizeof(uint16_t));
      tail_ -= std::exchange(head_, 0);
    }
    return slots_ + tail_;
  }
  void Push(size_t count) { tail_ += count; }
  const uint16_t* Pop(size_t count) { return slots_ + std::exchange(head_, head_ + count); }

  template <typename Count>
  void Drain(Count* rings) {
    for (; head_ != tail_; ++head_) ++rings[slots_[head_]];
  }

 private:
  static constexpr size_t kCapacity = 8 * kBlock;
  size_t head_ = 0;
  size_t tail_ = 0;
  alignas(64) uint16_t slots_[kCapacity];
};

template <typename Count>
struct Increments {
  const uint16_t* slots;
  size_t pace;  // A multiple of kBurst.
  Count* rings;

  HWY_INLINE void Step() {
    for (const uint16_t* end = slots + pace; slots != end; slots += kBurst) {
      HWY_UNROLL(8)
      for (size_t i = 0; i < kBurst; ++i) ++rings[slots[i]];
    }
  }

  HWY_INLINE void StepByGroup() {
    HWY_UNROLL(32)
    for (size_t i = 0; i < kGroup; ++i) ++rings[*slots++];
  }
};

// binning::RingSlot in each lane, moved to the second ring for negative values.
class SlotRule {
 public:
  explicit SlotRule(const Bins& bins)
      : positive_shift_(hn::Set(SignedWords(), bins.shift(kPositive))),
        negative_shift_(hn::Set(SignedWords(), bins.shift(kNegative))) {}

  HWY_INLINE Vec operator()(Vec bits) const {
    constexpr int kSignToRing = std::countl_zero(binning::kBinsPerSign);
    const Words d;
    const auto shift = hn::IfNegativeThenElse(Signed(bits), negative_shift_, positive_shift_);
    const Vec ring = hn::And(hn::ShiftRight<kSignToRing>(bits), hn::Set(d, binning::kBinsPerSign));
    return hn::OrAnd(ring, hn::Shr(bits, hn::BitCast(d, shift)), hn::Set(d, binning::kRingMask));
  }

 private:
  SignedVec positive_shift_;
  SignedVec negative_shift_;
};

class FloatCounter {
 public:
  explicit FloatCounter(Bins& bins)
      : room_(bins.extent(kPositive), bins.extent(kNegative)), bins_(bins) {}

  void Count(const float* values, size_t count) {
    bins_.has_narrow_rings() ? CountInto<uint16_t>(values, count)
                             : CountInto<uint32_t>(values, count);
  }

  Tally Finish() {
    for (const Sign sign : kSigns) tally_.Include(sign, seen_.extent(sign));
    if (tally_.zeros != 0) tally_.Include(0);
    return tally_;
  }

 private:
  struct Listing {
    size_t slots = 0;
    std::array<size_t, 2> hot{};
    bool fits = false;  // Every value lies within the bins' extents.
  };

  template <typename Count>
  void CountInto(const float* values, size_t count) {
    // The way to count is chosen afresh for each stretch.
    while (count >= kBlock) {
      const size_t stretch = std::min(Bins::kMostIncrements, count / kBlock * kBlock);
      const HotValues hot = FindHotValues(values);
      if (hot[0] != 0) {
        CountBlocks<Count, true>(values, stretch, hot);
      } else {
        const size_t done =
            RepeatsIn(values, 0) == 0 ? CountDenseBlocks<Count>(values, stretch) : 0;
        if (done < stretch) CountBlocks<Count, false>(values + done, stretch - done, hot);
      }
      values += stretch;
      count -= stretch;
    }
    if (count == 0) return;
    const size_t padded = hwy::RoundUpTo(count, kGroup);
    alignas(64) float tail[kBlock + kGroup];
    std::memcpy(tail, values, count * sizeof(float));
    std::memset(tail + count, 0, kGroup * sizeof(float));
    CountBlocks<Count, false>(tail, padded, {});
    tally_.zeros -= padded - count;
  }

  static size_t RepeatsIn(const float* block, uint32_t bits) {
    const Words d;
    size_t repeats = 0;
    for (size_t i = 0; i < kProbe; i += hn::Lanes(d)) {
      repeats += hn::CountTrue(d, hn::Eq(LoadBits(block + i), hn::Set(d, bits)));
    }
    return repeats;
  }

  // Saturation piles values on the extremes, and a flat background on any one value.
  HotValues FindHotValues(const float* block) const {
    HotValues hot{};
    size_t found = 0;
    for (const uint32_t candidate :
         {bins_.extent(kPositive).high, kSignBit | bins_.extent(kNegative).high,
          std::bit_cast<uint32_t>(block[kProbe])}) {
      const uint32_t magnitude = candidate & ~kSignBit;
      if (magnitude == 0 || magnitude >= kInfinity || candidate == hot[0]) continue;
      if (RepeatsIn(block, candidate) >= kProbe / 32 && found < hot.size())
        hot[found++] = candidate;
    }
    return hot;
  }

  // Where nothing is left out, the slots need no compressing. It stops before the first block that
  // holds a zero or does not fit, and returns how many values it has counted.
  template <typename Count>
  HWY_NOINLINE size_t CountDenseBlocks(const float* values, size_t count) {
    const hn::Repartition<int16_t, Words> d16;
    const size_t lanes = hn::Lanes(Words());
    const SlotRule slot_of(bins_);
    const Extremes room = room_.WithMinimaMovedBy(1);
    Extremes seen = seen_.WithMinimaMovedBy(1);
    Count* const rings = bins_.Rings<Count>(count);
    alignas(64) uint16_t slots[2][kBlock];
    Increments<Count> due{slots[0], 0, rings};
    size_t done = 0;
    for (; done < count; done += kBlock) {
      uint16_t* const listed = slots[done / kBlock % 2];
      for (size_t group = 0; group < kBlock; group += kGroup) {
        HWY_UNROLL(2)
        for (size_t i = group; i < group + kGroup; i += 2 * lanes) {
          hwy::Prefetch(values + done + i + kPrefetchAhead);
          if (lanes == kMaxLanes) hwy::Prefetch(values + done + i + lanes + kPrefetchAhead);
          const Vec first = LoadBits(values + done + i);
          const Vec second = LoadBits(values + done + i + lanes);
          seen.Include(first, first);
          seen.Include(second, second);
          hn::Store(hn::ReorderDemote2To(d16, Signed(slot_of(first)), Signed(slot_of(second))), d16,
                    reinterpret_cast<int16_t*>(listed + i));
        }
        if (done != 0) due.StepByGroup();
      }
      if (HWY_UNLIKELY(!seen.Within(room))) return done;
      seen_ = seen.WithMinimaMovedBy(-1);
      due.slots = listed;
    }
    for (size_t group = 0; group < kBlock; group += kGroup) due.StepByGroup();
    return done;
  }

  template <typename Count, bool kHasHot>
  void CountBlocks(const float* values, size_t count, HotValues hot) {
    SlotQueue queue;
    Count* rings = bins_.Rings<Count>(count);
    std::array<uint64_t, 2> hot_counts{};
    if (hot[1] == 0) hot[1] = hot[0];

    for (size_t done = 0; done < count; done += kBlock) {
      const size_t size = std::min(kBlock, count - done);
      // The same number of increments after each group keeps every branch predictable.
      const size_t pace = std::min(kGroup, queue.size() / (kBlock / kGroup) / kBurst * kBurst);
      uint16_t* const slots = queue.Reserve();
      const uint16_t* const due = queue.Pop(pace * (size / kGroup));
      Listing listing =
          ListSlots<Count, kHasHot>(values + done, size, hot, slots, {due, pace, rings});
      if (HWY_UNLIKELY(!listing.fits)) {
        queue.Drain(rings);
        alignas(64) float finite[kBlock];
        MakeRoom(values + done, size, finite);
        rings = bins_.Rings<Count>(count - done);
        listing = ListSlots<Count, kHasHot>(finite, size, hot, slots, {due, 0, rings});
      }
      queue.Push(listing.slots);
      if (hot[1] == hot[0]) listing.hot[1] = 0;
      hot_counts[0] += listing.hot[0];
      hot_counts[1] += listing.hot[1];
      tally_.zeros += size - listing.slots - listing.hot[0] - listing.hot[1];
    }
    queue.Drain(rings);
    for (size_t i = 0; i < hot.size(); ++i) {
      if (hot_counts[i] != 0)
        bins_.Add(std::array{Bins::Entry{Sign(hot[i] >> 31), hot[i] & ~kSignBit, hot_counts[i]}});
    }
  }

  // Writes the slots of all values but zeros and hot ones, and does `increments` on the way.
  // Records nothing about these values unless they all fit.
  template <typename Count, bool kHasHot>
  HWY_INLINE Listing ListSlots(const float* values, size_t count, HotValues hot, uint16_t* slots,
                               Increments<Count> increments) {
    const Words d;
    const hn::Rebind<uint16_t, Words> d16;
    const SlotRule slot_of(bins_);
    Extremes seen = seen_;

    Listing listing;
    for (const float* group = values; group != values + count; group += kGroup) {
      HWY_UNROLL(4)
      for (size_t i = 0; i < kGroup; i += hn::Lanes(d)) {
        if (i % kMaxLanes == 0) hwy::Prefetch(group + i + kPrefetchAhead);
        const Vec value = LoadBits(group + i);
        seen.Include(value);

        auto skipped = hn::Eq(hn::Add(value, value), hn::Zero(d));
        if constexpr (kHasHot) {
          for (size_t h = 0; h < hot.size(); ++h) {
            const auto is_hot = hn::Eq(value, hn::Set(d, hot[h]));
            listing.hot[h] += hn::CountTrue(d, is_hot);
            skipped = hn::Or(skipped, is_hot);
          }
        }
        const auto listed = hn::Not(skipped);
        hn::StoreU(hn::TruncateTo(d16, hn::Compress(slot_of(value), listed)), d16,
                   slots + listing.slots);
        listing.slots += hn::CountTrue(d, listed);
      }
      increments.Step();
    }

    listing.fits = seen.Within(room_);
    if (HWY_LIKELY(listing.fits)) seen_ = seen;
    return listing;
  }

  // Tallies NaNs and infinities, copies the block with zeros in their place, and widens the bins
  // to hold the rest.
  HWY_NOINLINE void MakeRoom(const float* values, size_t count, float* HWY_RESTRICT finite) {
    const Words d;
    Extremes seen = seen_;
    size_t nans = 0;
    size_t finites = 0;
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const Vec raw = LoadBits(values + i);
      const Vec magnitude = hn::And(raw, hn::Set(d, ~kSignBit));
      const auto is_finite = hn::Lt(magnitude, hn::Set(d, kInfinity));
      nans += hn::CountTrue(d, hn::Gt(magnitude, hn::Set(d, kInfinity)));
      finites += hn::CountTrue(d, is_finite);
      const Vec value = hn::IfThenElseZero(is_finite, raw);
      hn::Store(hn::BitCast(Floats(), value), Floats(), finite + i);
      seen.Include(value);
    }
    tally_.nans += nans;
    tally_.infinities += count - finites - nans;
    tally_.zeros -= count - finites;
    for (const Sign sign : kSigns) bins_.Widen(sign, seen.extent(sign));
    room_ = Extremes(bins_.extent(kPositive), bins_.extent(kNegative));
  }

  Extremes seen_;
  Extremes room_;  // What the bins can take as they are.
  Bins& bins_;
  Tally tally_;
};

}  // namespace quantscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
