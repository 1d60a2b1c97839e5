// The histogram kernel: one launch, one read of the tensor, and no range given beforehand.
//
// Each block counts its tiles in shared memory and coarsens its own bins when a value falls outside
// them. A block's extent lies within the final one, so its bins are never coarser than the final
// bins. Once the grid has agreed on that extent, each block adds its counts to the histogram.
//
// `Thread` supplies indices, barriers and atomics: see GpuThread in device_histogram.cu.
#pragma once

#include <cstdint>
#include <type_traits>

#include "quant/binning.h"
#include "quant/cuda/counters.h"
#include "quant/element_type.h"
#include "quant/host_device.h"

namespace quantscope::cuda {

// In shared memory, so nothing may need a constructor. A launch takes fewer than 2^32 values.
struct BlockCounters {
  // The two rings, then a sink for each lane of a warp, which is never read.
  uint32_t slots[2 * binning::kBinsPerSign + 32];
  uint32_t low[2];
  uint32_t high[2];

  QUANTSCOPE_DEVICE uint32_t* ring(int sign) { return slots + sign * binning::kBinsPerSign; }
};

inline constexpr int kValuesPerThread = 16;  // In one tile.

template <typename Thread, ElementType kType>
class BlockCounter {
 public:
  static constexpr bool kIs32Bit = kType == ElementType::kFloat32;
  using Element = std::conditional_t<kIs32Bit, uint32_t, uint16_t>;

  QUANTSCOPE_DEVICE BlockCounter(Thread thread, BlockCounters& shared, Counters& global)
      : thread_(thread), shared_(shared), global_(global) {}

  // Every thread of the grid must call this.
  QUANTSCOPE_DEVICE void Count(const Element* values, int64_t count) {
    Start();
    // Tiles start on 16-byte boundaries, so the first one may start before the tensor.
    const int64_t lead = reinterpret_cast<uintptr_t>(values) % sizeof(Vector) / sizeof(Element);
    for (int64_t start = thread_.block() * kTile - lead; start < count;
         start += thread_.blocks() * kTile) {
      Bits bits;
      if (start >= 0 && start + kTile <= count) {
        LoadWhole(values + start, bits);
      } else {
        LoadPart(values, start, count, bits);
      }
      if (thread_.AnyInBlock(!Fit(bits))) MakeRoom(bits);
      Increment(bits);
    }
    Finish(count);
  }

 private:
  static constexpr int kThreads = Thread::kPerBlock;
  static constexpr int64_t kTile = kThreads * kValuesPerThread;
  static constexpr uint32_t kSlots = binning::kBinsPerSign;
  static_assert(kSlots % kThreads == 0);

  using Bits = uint32_t[kValuesPerThread];  // Of float32 values.

  struct alignas(16) Vector {
    uint32_t words[4];
  };

  // How one sign's ring is binned. Every thread of a block holds the same copy.
  struct Scale {
    binning::Extent extent;
    int shift = 0;

    QUANTSCOPE_DEVICE bool Covers(binning::Extent other) const {
      return other.low >= extent.low && other.high <= extent.high;
    }
    QUANTSCOPE_DEVICE Scale GrownTo(binning::Extent wider) const {
      return {wider, wider.Shift(shift)};
    }
    QUANTSCOPE_DEVICE bool MovesCountsOf(const Scale& finer) const {
      return shift != finer.shift && !finer.extent.empty();
    }
    // The smallest magnitude that the counter at `slot` stands for.
    QUANTSCOPE_DEVICE uint32_t MagnitudeAt(uint32_t slot) const {
      const uint32_t first = extent.low >> shift;
      return (first + ((slot - first) & binning::kRingMask)) << shift;
    }
  };

  QUANTSCOPE_DEVICE static uint32_t Magnitude(uint32_t bits) { return bits & ~binning::kSignBit; }
  QUANTSCOPE_DEVICE static bool IsNegative(uint32_t bits) { return bits >= binning::kSignBit; }

  QUANTSCOPE_DEVICE static uint32_t Widen(uint32_t element) {
    if constexpr (kType == ElementType::kFloat16) return Thread::WidenFloat16(element);
    return kIs32Bit ? element : element << 16;
  }

  QUANTSCOPE_DEVICE void Start() {
    QUANTSCOPE_UNROLL
    for (int sign = 0; sign < 2; ++sign) {
      scales_[sign] = Scale().GrownTo(global_.extents[sign]);
      for (uint32_t slot = thread_.index(); slot < kSlots; slot += kThreads) {
        shared_.ring(sign)[slot] = 0;
      }
      if (thread_.index() == 0) {
        shared_.low[sign] = scales_[sign].extent.low;
        shared_.high[sign] = scales_[sign].extent.high;
      }
    }
    thread_.SyncBlock();
  }

  QUANTSCOPE_DEVICE void LoadWhole(const Element* tile, Bits& bits) const {
    constexpr int kPerVector = sizeof(Vector) / sizeof(Element);
    QUANTSCOPE_UNROLL
    for (int v = 0; v < kValuesPerThread / kPerVector; ++v) {
      Vector vector;
      Thread::Load16Bytes(tile + (v * kThreads + thread_.index()) * kPerVector, vector.words);
      QUANTSCOPE_UNROLL
      for (int i = 0; i < kPerVector; ++i) {
        const uint32_t element = kIs32Bit ? vector.words[i % 4] : vector.words[i / 2] >> i % 2 * 16;
        bits[v * kPerVector + i] = Widen(static_cast<Element>(element));
      }
    }
  }

  // What lies outside the tensor is read as zero, which is not counted.
  QUANTSCOPE_DEVICE void LoadPart(const Element* values, int64_t start, int64_t count,
                                  Bits& bits) const {
    QUANTSCOPE_UNROLL
    for (int i = 0; i < kValuesPerThread; ++i) {
      const int64_t at = start + i * kThreads + thread_.index();
      bits[i] = at >= 0 && at < count ? Widen(values[at]) : 0;
    }
  }

  // Flipping the sign bit makes this sign's values the positive integers. Subtracting one sends the
  // zeros to the top of the unsigned order, where the minimum ignores them.
  QUANTSCOPE_DEVICE static binning::Extent ExtentOf(const Bits& bits, int sign) {
    uint32_t below_low = binning::kInfinity - 1;
    int32_t high = 0;
    QUANTSCOPE_UNROLL
    // NOLINTNEXTLINE(modernize-loop-convert): with a range loop, nvcc moves `bits` to local memory.
    for (int i = 0; i < kValuesPerThread; ++i) {
      const uint32_t flipped = bits[i] ^ (sign * binning::kSignBit);
      below_low = flipped - 1 < below_low ? flipped - 1 : below_low;
      high = static_cast<int32_t>(flipped) > high ? static_cast<int32_t>(flipped) : high;
    }
    return {below_low + 1, static_cast<uint32_t>(high)};
  }

  // NaN and the infinities never fit.
  QUANTSCOPE_DEVICE bool Fit(const Bits& bits) const {
    return scales_[0].Covers(ExtentOf(bits, 0)) && scales_[1].Covers(ExtentOf(bits, 1));
  }

  // Tallies the values that are not finite and puts zeros in their place, then grows the block's
  // bins to hold the rest.
  QUANTSCOPE_DEVICE void MakeRoom(Bits& bits) {
    QUANTSCOPE_UNROLL
    for (uint32_t& value : bits) {
      nans_ += Magnitude(value) > binning::kInfinity;
      infinities_ += Magnitude(value) == binning::kInfinity;
      value = Magnitude(value) < binning::kInfinity ? value : 0;
    }
    QUANTSCOPE_UNROLL
    for (int sign = 0; sign < 2; ++sign) {
      const binning::Extent mine = ExtentOf(bits, sign);
      if (scales_[sign].Covers(mine)) continue;
      Thread::Min(shared_.low[sign], mine.low);
      Thread::Max(shared_.high[sign], mine.high);
    }
    thread_.SyncBlock();
    QUANTSCOPE_UNROLL
    for (int sign = 0; sign < 2; ++sign) {
      const Scale grown = scales_[sign].GrownTo({shared_.low[sign], shared_.high[sign]});
      if (grown.MovesCountsOf(scales_[sign])) Coarsen(shared_.ring(sign), scales_[sign], grown);
      scales_[sign] = grown;
    }
  }

  // Zeros go to a sink, which costs less than a branch. Other hot bins are left to the hardware: it
  // turns a warp's increments of one address by the constant 1 into a single addition.
  QUANTSCOPE_DEVICE void Increment(const Bits& bits) {
    const uint32_t sink = 2 * kSlots + thread_.index() % 32;
    QUANTSCOPE_UNROLL
    for (const uint32_t value : bits) {
      const int shift = IsNegative(value) ? scales_[1].shift : scales_[0].shift;
      const uint32_t slot = (IsNegative(value) ? kSlots : 0) | binning::RingSlot(value, shift);
      Thread::Add(shared_.slots[Magnitude(value) == 0 ? sink : slot], 1);
    }
  }

  // Rebins a ring in place. One whole block calls it, while no other thread uses the ring.
  template <typename Count>
  QUANTSCOPE_DEVICE void Coarsen(Count* ring, const Scale& from, const Scale& to) {
    Count held[kSlots / kThreads];
    QUANTSCOPE_UNROLL
    for (uint32_t i = 0; i < kSlots / kThreads; ++i) {
      held[i] = ring[i * kThreads + thread_.index()];
      ring[i * kThreads + thread_.index()] = 0;
    }
    thread_.SyncBlock();
    QUANTSCOPE_UNROLL
    for (uint32_t i = 0; i < kSlots / kThreads; ++i) {
      AddBin(ring, to, from.MagnitudeAt(i * kThreads + thread_.index()), held[i]);
    }
  }

  template <typename Count>
  QUANTSCOPE_DEVICE static void AddBin(Count* ring, const Scale& scale, uint32_t magnitude,
                                       Count count) {
    if (count != 0) Thread::Add(ring[binning::RingSlot(magnitude, scale.shift)], count);
  }

  QUANTSCOPE_DEVICE void Finish(int64_t count) {
    if (nans_ != 0) Thread::Add(global_.nans, nans_);
    if (infinities_ != 0) Thread::Add(global_.infinities, infinities_);
    Scale before[2];
    QUANTSCOPE_UNROLL
    for (int sign = 0; sign < 2; ++sign) {
      before[sign] = Scale().GrownTo(global_.extents[sign]);
      if (thread_.index() == 0) {
        Thread::Min(global_.grown[sign].low, scales_[sign].extent.low);
        Thread::Max(global_.grown[sign].high, scales_[sign].extent.high);
      }
    }
    thread_.SyncGrid();

    // From here on nobody reads `extents` or writes `grown`, and all threads branch alike.
    const bool leads = thread_.block() == 0 && thread_.index() == 0;
    if (leads) global_.values += count;
    QUANTSCOPE_UNROLL
    for (int sign = 0; sign < 2; ++sign) {
      const Scale after = scales_[sign].GrownTo(global_.grown[sign]);
      if (leads) global_.extents[sign] = after.extent;
      if (after.MovesCountsOf(before[sign])) {
        if (thread_.block() == 0) Coarsen(global_.rings[sign], before[sign], after);
        thread_.SyncGrid();
      }
      for (uint32_t slot = thread_.index(); slot < kSlots; slot += kThreads) {
        AddBin<uint64_t>(global_.rings[sign], after, scales_[sign].MagnitudeAt(slot),
                         shared_.ring(sign)[slot]);
      }
    }
  }

  Thread thread_;
  BlockCounters& shared_;
  Counters& global_;
  Scale scales_[2];  // Indexed only by constants, which keeps it in registers.
  uint32_t nans_ = 0;
  uint32_t infinities_ = 0;
};

}  // namespace quantscope::cuda
